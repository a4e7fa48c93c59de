//go:build verbs

package service_test

import (
	"fmt"
	"os/exec"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/actors"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/rxe"
	"github.com/volley/volley/internal/testing/testenv"
)

// These tests change the virtual machine's network, so none is parallel. TCP goes over loopback, which they leave alone.

const (
	portDown, portUp  = "ip link set veth0 down", "ip link set veth0 up"
	dropAll, dropNone = "tc qdisc add dev veth0 root netem loss 100%", "tc qdisc del dev veth0 root"

	fallback = `.*falling back to a slower transport.*from=verbs to=tcp.*`
)

// newFabricScene has both verbs and tcp.
func newFabricScene(t *testing.T, env ...string) *scene {
	rxe.NeedVM(t)
	s := &scene{Stage: actors.NewStage(t, append(env, "VOLLEY_BTL=verbs,tcp")...), route: route{"verbs", "port"}, t: t}
	s.place.Address = testenv.ReserveAddress(t)
	return s
}

func onDevice(name string) func(*exec.Cmd) { return harness.Env("VOLLEY_VERBS_DEVICES=" + name) }

func (s *scene) awaitTransport(transport string, server, client *actors.Actor) {
	s.t.Helper()
	s.Await("both ends use "+transport, func() bool {
		clients := server.Stats().Server.Clients
		return client.Stats().Client.Transport == transport && len(clients) == 1 && clients[0].Transport == transport
	})
}

func TestASessionLeavesVerbsAndReturns(t *testing.T) {
	for name, fault := range map[string][2]string{"verbs-port-down": {portDown, portUp}, "verbs-all-lost": {dropAll, dropNone}} {
		t.Run(name, func(t *testing.T) {
			s := newFabricScene(t)
			server, client := s.Start(onDevice("rxe0")).Serve(s.place), s.Start(onDevice("rxe1"))
			require.Equal(t, "verbs", client.Dial(s.place))
			client.Call(actors.Spec{}).AnsweredBy(server)
			atServer, atClient := server.Usage(), client.Usage()
			held := client.Hold(actors.Spec{Reply: 1 << 20})
			client.StartLoad(actors.Load{Callers: 3, Streams: 1})
			s.AwaitTraffic(server, client)
			for i := range 2 {
				t.Run(fmt.Sprint("outage", i), func(t *testing.T) {
					rxe.Rewire(t, fault[0], fault[1])
					s.awaitTransport("tcp", server, client)
					s.AwaitTraffic(server, client)
				})
				s.awaitTransport("verbs", server, client)
				before := rxe.Packets(t)
				s.AwaitTraffic(server, client)
				require.Greater(t, rxe.Packets(t), before)
			}
			held.Release()
			held.AnsweredBy(server)
			client.StopLoad()
			require.Empty(t, s.Audit())
			require.EqualValues(t, 1, client.Stats().Client.Connections)
			atServer.Workers = 1 // it may keep some
			server.AwaitUsage(atServer)
			client.AwaitUsage(atClient)
		})
	}
}

// startWithRoomForOneLink starts an actor as a user who may lock 1 MiB.
func (s *scene) startWithRoomForOneLink() *actors.Actor {
	const nobody = 65534
	prlimit := testenv.Command(s.t, "prlimit")
	return s.StartBy(func(command ...string) []string { return append([]string{prlimit, "--memlock=1048576"}, command...) },
		func(cmd *exec.Cmd) {
			if cmd.SysProcAttr == nil {
				cmd.SysProcAttr = new(syscall.SysProcAttr)
			}
			cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		})
}

func TestAClientPastTheLockLimitUsesTCP(t *testing.T) {
	const warning = fallback + `locked-memory limit \(ulimit -l\) is 1024 KiB.*\n`
	t.Run("verbs-at-server", func(t *testing.T) {
		s := newFabricScene(t)
		server := s.startWithRoomForOneLink().Serve(s.place)
		idle := server.Usage()
		first, second := s.newClient(), s.Start()
		second.ExpectStderr(warning)
		require.Equal(t, "tcp", second.Dial(s.place))
		for _, client := range []*actors.Actor{first, second} {
			client.Call(actors.Spec{Request: 100 << 10, Reply: 100 << 10}).AnsweredBy(server)
			client.CloseClient()
		}
		// More links than the kernel would allow together show that each gives its memory back.
		idle.Workers = 1
		for range 8 {
			s.Await("the server has no client", func() bool { return len(server.Stats().Server.Clients) == 0 })
			server.AwaitUsage(idle)
			require.Equal(t, "verbs", first.Dial(s.place))
			first.Call(actors.Spec{}).AnsweredBy(server)
			first.CloseClient()
		}
	})
	t.Run("verbs-at-client", func(t *testing.T) {
		s := newFabricScene(t)
		server, client := s.newServer(), s.startWithRoomForOneLink()
		client.ExpectStderr(warning)
		for _, transport := range []string{"verbs", "tcp"} {
			require.Equal(t, transport, client.Dial(s.place))
			client.Call(actors.Spec{Request: 100 << 10, Reply: 100 << 10}).AnsweredBy(server)
		}
	})
}

// There are three paths, a long timeout and a slow connection.
func TestAClientWhosePathsAreAllSilentUsesTCP(t *testing.T) {
	t.Run("verbs", func(t *testing.T) {
		// Known neighbours keep a path from failing before its probe.
		rxe.Rewire(t, `for i in 3 4; do
				ip link add veth$i link veth0 type macvlan; ip addr add 10.77.0.$i/24 dev veth$i; ip link set veth$i up
				rdma link add rxe$i type rxe netdev veth$i
			done
			for i in 0 1 3 4; do
				for a in 1 2 3 4; do ip neigh replace 10.77.0.$a lladdr 02:00:00:00:00:01 dev veth$i nud permanent; done
			done
			for i in 0 1; do tc qdisc add dev veth$i root netem loss 100%; done
			tc qdisc add dev lo root netem delay 50ms`,
			`ip link del veth3; ip link del veth4; tc qdisc del dev lo root
			for i in 0 1; do ip neigh flush dev veth$i nud permanent; tc qdisc del dev veth$i root; done`)
		rxe.AwaitPorts(t, 4)
		s := newFabricScene(t, "VOLLEY_FAILURE_TIMEOUT=1m")
		server, client := s.Start(onDevice("rxe0,rxe3,rxe4")).Serve(s.place), s.Start(onDevice("rxe1"))
		client.ExpectStderr(fallback + `\n`)
		require.Equal(t, "tcp", client.Dial(s.place))
		client.Call(actors.Spec{}).AnsweredBy(server)
	})
}
