//go:build verbs

package rxe_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/rxe"
)

var cuts = flag.Int("rxe.cuts", 15, "how often TestQueuePairsThatBreak breaks them")

func TestMain(m *testing.M) {
	harness.Main(m, harness.Programs{"traffic": runTraffic, "fresh": sendFreshBuffers, "peek": peekAtPeers, "stranger": peekAsStranger})
}

const (
	down, up    = "ip link set veth0 down", "ip link set veth0 up"
	dropAll     = "tc qdisc add dev veth0 root netem loss 100%"
	dropNone    = "tc qdisc del dev veth0 root"
	flapBriefly = down + "; sleep 0.3; " + up
)

// endure runs traffic through a script, and requires each rank to have used the transports, and to have warned once.
func endure(t *testing.T, params string, devices [2]string, transports string, script ...string) {
	rxe.NeedVM(t)
	var flags []string
	for p := range strings.FieldsSeq(params) {
		flags = append(flags, "--param", p)
	}
	result := harness.Start(t, harness.Job(2, harness.Program("traffic", slices.Concat(devices[:], script)...), flags...)).Wait().OK(t)
	t.Log(result.Stdout, result.Stderr)
	assert.Equal(t, 2, strings.Count(result.Stdout, "["+transports+"]"))
	assert.Regexp(t, `^(.*an RDMA link broke, and goes on without loss.*\n){2}$`, result.Stderr)
}

var apart = [2]string{"rxe0", "rxe1"}

func TestAPortThatFlapsIsWaitedFor(t *testing.T) {
	endure(t, "btl=verbs", apart, "verbs", flapBriefly, "over rxe0:1")
}

func TestTCPStandsInForAPortThatIsDown(t *testing.T) {
	endure(t, "btl=^shm", apart, "verbs tcp", down, "over tcp", "cut 2", up, "over rxe0:1")
}

func TestTCPStandsInForAPathThatLosesEverything(t *testing.T) {
	endure(t, "btl=^shm failure_timeout=7s", apart, "verbs tcp", dropAll, "over tcp", dropNone, "over rxe0:1")
}

func TestASparePortStandsIn(t *testing.T) {
	rxe.Rewire(t, `ip link add veth2 type veth peer name veth3
		for i in 2 3; do
			echo 1 >/proc/sys/net/ipv4/conf/veth$i/accept_local; ip addr add 10.78.0.$i/24 dev veth$i; ip link set veth$i up; rdma link add rxe$i type rxe netdev veth$i
		done`, "ip link del veth2")
	rxe.AwaitPorts(t, 4)
	// With one rail, rank 1 begins at its second port.
	endure(t, "btl=^shm verbs_rails=1", [2]string{"rxe0,rxe2", "rxe1,rxe3"}, "verbs", "over rxe0:1", down, "over rxe2:1", up, "over rxe0:1")
}

func TestQueuePairsThatBreakLoseNothing(t *testing.T) {
	for name, devices := range map[string][2]string{"one rail": apart, "two rails": {"rxe0,rxe1", "rxe0,rxe1"}} {
		t.Run(name, func(t *testing.T) { endure(t, "btl=verbs", devices, "verbs", fmt.Sprint("cut ", *cuts)) })
	}
}

func TestAPodOnAMacvlanOffersItsOwnGID(t *testing.T) {
	rxe.Rewire(t, `ip netns add pod; ip link add inner link veth0 type macvlan; ip link set inner netns pod
		ip -n pod addr add 10.77.0.9/24 dev inner; ip -n pod link set lo up; ip -n pod link set inner up`, "ip netns del pod")
	const info = `(?m)^  verbs .*available \(rxe0:1, [^;]* %s \(GID`
	args := append([]string{"env", "VOLLEY_VERBS_DEVICES=rxe0"}, tagged(t, "info")...)
	assert.Regexp(t, fmt.Sprintf(info, "10.77.0.1"), harness.Start(t, args).Wait().OK(t).Stdout)
	assert.Regexp(t, fmt.Sprintf(info, "10.77.0.9"), harness.Start(t, append([]string{"nsenter", "--net=/run/netns/pod"}, args...)).Wait().OK(t).Stdout)
}
