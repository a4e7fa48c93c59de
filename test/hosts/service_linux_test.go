package hosts_test

import (
	"cmp"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/actors"
	"github.com/volley/volley/internal/testing/cable"
	"github.com/volley/volley/internal/testing/testbed"
	"github.com/volley/volley/internal/testing/testenv"
)

// A remoteService has its server on h1, and its client on h2.
type remoteService struct {
	cluster
	stage          *actors.Stage
	server, client *actors.Actor
}

var (
	servicePort = actors.Place{Address: ":7400"}
	serviceLoad = actors.Load{Callers: 4, Streams: 2}
)

func (s cluster) startService(env ...string) *remoteService {
	testenv.Command(s.t, "nft")
	r := &remoteService{cluster: s, stage: actors.NewStage(s.t, env...)}
	r.startServer()
	r.dial()
	return r
}

func (r *remoteService) dial() {
	r.client = r.stage.StartBy(r.Hosts[1].Command)
	require.Equal(r.t, "tcp", r.client.Dial(actors.Place{Address: "h1:7400"}))
}

func (r *remoteService) startServer() {
	r.server = r.stage.StartBy(r.Hosts[0].Command).Serve(servicePort)
}

func (r *remoteService) goesOn() {
	r.t.Helper()
	r.stage.AwaitTraffic(r.server, r.client)
}

// withstands checks that no call or stream under load notices a fault.
func (r *remoteService) withstands(fault func()) {
	r.t.Helper()
	held := r.client.Hold(actors.Spec{Reply: 1 << 20})
	r.client.StartLoad(serviceLoad)
	r.goesOn()
	fault()
	r.goesOn()
	held.Release()
	held.AnsweredBy(r.server)
	r.client.StopLoad()
	require.Empty(r.t, r.stage.Audit())
	require.EqualValues(r.t, 1, r.client.Stats().Client.Connections)
}

func (r *remoteService) resets() {
	for i := range testbed.Size(4, 40) {
		reset(r.Hosts[i%2])
		r.goesOn()
	}
}

// cutOff has a host drop all that comes to it, and tell nobody. It counts the attempts to connect.
func cutOff(h *testbed.Host) (mend func()) {
	h.Shell(`nft 'table ip cut { counter dials {}; chain in { type filter hook input priority 0
		iifname eth0 tcp flags == syn counter name dials; iifname eth0 drop; }; }'`)
	return func() { h.Shell("nft delete table ip cut") }
}

// awaitDial returns once a client has noticed that its server's host is cut off.
func awaitDial(h *testbed.Host) {
	h.Shell("while nft list counter ip cut dials | grep -q 'packets 0'; do sleep 0.02; done")
}

// resetDuring has a host answer the next packets of data with resets, which only their sender gets.
func resetDuring(t *testing.T, h *testbed.Host, packets int, f func()) {
	h.Shell(fmt.Sprintf(`nft 'table ip box { counter hits {}; chain c { type filter hook input priority 0
		iifname eth0 tcp flags & psh == psh limit rate 1/day burst %d packets counter name hits reject with tcp reset; }; }'`, packets))
	f()
	require.Contains(t, h.Shell("nft list counter ip box hits"), fmt.Sprintf("packets %d ", packets))
}

func TestWhatAServicePutsOnTheCable(t *testing.T) {
	t.Parallel()
	for encrypt, readable := range map[string]bool{"auto": false, "off": true} {
		t.Run(encrypt, func(t *testing.T) {
			s := newCluster(t, 2)
			tap := cable.NewTap(t, s.Head.Network())
			r := s.startService("VOLLEY_ENCRYPT=" + encrypt)
			var payloads [][]byte
			call := func() {
				call := r.client.Call(actors.Spec{Request: 64, Reply: 64})
				call.AnsweredBy(r.server)
				request, reply := call.Payloads()
				payloads = append(payloads, request, reply)
			}
			call()
			resetDuring(t, s.Hosts[0], 1, call) // which then needs a second connection
			recording := tap.Stop()
			for _, payload := range payloads {
				assert.Equal(t, readable, recording.Has(payload))
			}
			assert.False(t, recording.Has([]byte(actors.Secret)))
		})
	}
}

func TestAServiceOutlivesItsConnection(t *testing.T) {
	t.Parallel()
	const onlyThePort = `nft 'table ip wall { chain in { type filter hook input priority 0; iifname eth0 tcp dport != 7400 drop; }; }'`
	// h2 moves to a subnet to which h1 has no route.
	behindNAT := func(s cluster) {
		s.Head.Shell(`ip addr add 10.78.0.254/24 dev br0; echo 1 >/proc/sys/net/ipv4/ip_forward
			nft 'table ip nat { chain out { type nat hook postrouting priority 100; ip saddr 10.78.0.0/24 masquerade random; }; }'`)
		s.Hosts[1].Shell("ip addr flush dev eth0; ip addr add 10.78.0.2/24 dev eth0; ip route add 10.77.0.0/24 via 10.78.0.254")
	}
	outage := func(r *remoteService) {
		mend := cutOff(r.Hosts[0])
		awaitDial(r.Hosts[0])
		mend()
	}
	for name, c := range map[string]struct {
		setUp  func(cluster)
		env    string
		strike func(*remoteService)
		seenAs string
	}{
		"resets":          {strike: (*remoteService).resets},
		"resets in clear": {strike: (*remoteService).resets, env: "VOLLEY_ENCRYPT=off"},
		"an outage":       {strike: outage},
		"behind a NAT":    {strike: (*remoteService).resets, setUp: behindNAT, seenAs: "10.77.0.254"},
		"a firewall": {strike: (*remoteService).resets, setUp: func(s cluster) {
			s.wall("drop", 1)
			s.Hosts[0].Shell(onlyThePort)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newCluster(t, 2)
			if c.setUp != nil {
				testenv.Command(t, "nft")
				c.setUp(s)
			}
			r := s.startService("VOLLEY_FAILURE_TIMEOUT=10s", cmp.Or(c.env, "VOLLEY_ENCRYPT=auto"))
			r.withstands(func() { c.strike(r) })
			clients := r.server.Stats().Server.Clients
			require.Len(t, clients, 1)
			require.Contains(t, clients[0].Address, cmp.Or(c.seenAs, "10.77.0.2")+":")
		})
	}
}

// Only the client can dial. It learns of the first reset by a probe, and of the second, which hits its handshake, by giving up on that.
func TestAServerWaitsForAClientThatWasNotToldOfResets(t *testing.T) {
	r := newCluster(t, 2).startService("VOLLEY_FAILURE_TIMEOUT=2s")
	held := r.client.Hold(actors.Spec{})
	resetDuring(t, r.Hosts[1], 2, func() {
		held.Release()
		held.AnsweredBy(r.server)
	})
}

func TestALongOutageInterruptsCalls(t *testing.T) {
	t.Parallel()
	for _, load := range []actors.Load{{}, serviceLoad} { // an idle connection has nothing that goes unacknowledged
		t.Run(fmt.Sprint(load.Callers, " callers"), func(t *testing.T) {
			r := newCluster(t, 2).startService("VOLLEY_FAILURE_TIMEOUT=2s")
			r.client.Call(actors.Spec{}).AnsweredBy(r.server)
			before := r.server.Usage()
			held := r.client.Hold(actors.Spec{})
			r.client.StartLoad(load)
			if load.Callers > 0 {
				r.goesOn()
			}
			r.Hosts[1].Unplug()
			held.Ends(actors.Interrupted)
			held.AwaitAbandoned()
			later := r.client.Call(actors.Spec{})
			r.stage.Await("the server has no client", func() bool { return len(r.server.Stats().Server.Clients) == 0 })
			r.Hosts[1].Plug()
			later.AnsweredBy(r.server)
			r.client.StopLoad()
			failures := r.stage.Audit()[r.client]
			require.LessOrEqual(t, failures.Calls, 1+load.Callers, "more than were in flight")
			require.LessOrEqual(t, failures.Streams, load.Streams, "more than were open")
			r.server.AwaitUsage(before)
		})
	}
}

func TestTheDeathOfARemoteServerNeedsNoTimeout(t *testing.T) {
	t.Parallel()
	for name, successorWaits := range map[string]bool{"the port refuses": false, "another server has the port": true} {
		t.Run(name, func(t *testing.T) {
			r := newCluster(t, 2).startService("VOLLEY_FAILURE_TIMEOUT=1h")
			held := r.client.Hold(actors.Spec{})
			if successorWaits {
				r.client.Stop()
				r.server.Kill()
				r.startServer()
				r.client.Resume()
				held.Ends(actors.Interrupted)
			} else {
				r.server.Kill()
				held.Ends(actors.Interrupted)
				r.startServer()
			}
			r.client.Call(actors.Spec{}).AnsweredBy(r.server)
		})
	}
}

func TestARemoteServerIsUpgraded(t *testing.T) {
	r := newCluster(t, 2).startService("VOLLEY_FAILURE_TIMEOUT=1h")
	r.client.StartLoad(actors.Load{Callers: 6})
	for range testbed.Size(3, 40) {
		r.goesOn()
		old := r.server
		r.server = r.stage.StartBy(r.Hosts[0].Command)
		listen := r.server.Succeed(servicePort)
		old.Shutdown(0).OK()
		listen.OK()
		old.Exit()
	}
	r.goesOn()
	r.client.StopLoad()
	require.Empty(t, r.stage.Audit())
}
