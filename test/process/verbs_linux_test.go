//go:build verbs

package process_test

import (
	"fmt"
	"os/exec"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/rxe"
	"github.com/volley/volley/internal/testing/testenv"
)

var verbsPath = path{"verbs", "verbs", []string{"VOLLEY_BTL=verbs"}}

func init() {
	if rxe.Ports() != nil {
		paths = append(paths, verbsPath)
	}
}

// lockLimited starts n ranks, without Init, as a user who may lock so many KiB.
func lockLimited(t *testing.T, n, limit int, env ...string) []*rank {
	rxe.NeedVM(t) // for root
	prlimit, l := testenv.Command(t, "prlimit"), newLauncher(t, n)
	for range n {
		l.add(harness.Env(env...), func(cmd *exec.Cmd) {
			const nobody = 65534
			cmd.Path, cmd.Args = prlimit, append([]string{"prlimit", fmt.Sprint("--memlock=", limit<<10)}, cmd.Args...)
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		})
	}
	return l.ranks
}

func swap(a, b *rank, size int) {
	a.t.Helper()
	a.post("swap", b.number, size)
	b.do("swap", a.number, size)
	a.succeeds()
}

// sends counts what the devices have sent into receive buffers.
func sends(t *testing.T) int {
	return rxe.Counter(t, "rxe0:1", "rdma_recvs") + rxe.Counter(t, "rxe1:1", "rdma_recvs")
}

func TestVerbsSendsMoreThanItMayLock(t *testing.T) {
	const size = 16 << 20
	ranks := lockLimited(t, 2, 8<<10, "VOLLEY_BTL=verbs")
	all(ranks, "init")
	rxe.ExpectTraffic(t, 2*size/4096)
	swap(ranks[0], ranks[1], size)
}

func TestVerbsCopiesWhatItCannotLock(t *testing.T) {
	const size = 2<<20 + 1
	ranks := lockLimited(t, 2, 8<<10, "VOLLEY_BTL=verbs")
	all(ranks, "init")
	swap(ranks[0], ranks[1], 8)
	require.NoError(t, unix.Prlimit(ranks[1].PID(), unix.RLIMIT_MEMLOCK, &unix.Rlimit{}, nil))
	before := sends(t)
	swap(ranks[0], ranks[1], size)
	assert.Greater(t, sends(t)-before, size/(8<<10), "rank 1 has to send through receive buffers")
}

func TestVerbsWithTooLowALockLimit(t *testing.T) {
	const complaint = `locked-memory limit \(ulimit -l\) is 64 KiB, and the device needs \d+ KiB`
	required := lockLimited(t, 1, 64, "VOLLEY_BTL=verbs")[0]
	required.post("init")
	text, ok := required.reply()
	require.False(t, ok)
	assert.Regexp(t, complaint, text)

	automatic := lockLimited(t, 2, 64, "VOLLEY_BTL=^shm", "VOLLEY_TCP_LINKS=2")
	all(automatic, "init")
	talk(automatic[0], automatic[1], "tcp")
	local := lockLimited(t, 2, 64)
	all(local, "init")
	talk(local[0], local[1], "shm")
	for _, r := range append(automatic, local...) {
		assert.Regexp(t, `^[^\n]*a transport cannot be used[^\n]*`+complaint+`[^\n]*\n$`, r.exit())
	}
}

// apart starts two ranks whose packets cross the virtual machine's veth pair.
func apart(t *testing.T, env ...string) (a, b *rank) {
	rxe.NeedVM(t)
	l := newLauncher(t, 2)
	for _, port := range []string{"rxe0", "rxe1"} {
		l.add(harness.Env(env...), harness.Env("VOLLEY_VERBS_DEVICES="+port))
	}
	l.init()
	return l.ranks[0], l.ranks[1]
}

func lose(t *testing.T, percent int) {
	rxe.Rewire(t, fmt.Sprintf("for i in 0 1; do tc qdisc add dev veth$i root netem loss %d%%; done", percent),
		"for i in 0 1; do tc qdisc del dev veth$i root; done")
}

func TestVerbsSurvivesPacketLoss(t *testing.T) {
	a, b := apart(t, "VOLLEY_BTL=verbs", "VOLLEY_FAILURE_TIMEOUT=1s")
	swap(a, b, 8)
	lose(t, 1)
	gaps := func() int { return rxe.Counter(t, "rxe1:1", "out_of_seq_request") }
	before := gaps()
	a.post("send", 1, 5000, 1000)
	b.do("recv", 0, 5000, 1000)
	a.succeeds()
	swap(a, b, 1<<20)
	require.Greater(t, gaps(), before, "no packet was lost")
}

func TestVerbsOnAPathThatLosesEverything(t *testing.T) {
	const bothGIDs = `from rxe0:1 at 10\.77\.0\.1 \(GID \d+, RoCE v2\) to rxe1:1 at 10\.77\.0\.2 \(GID \d+, RoCE v2\)`
	met, metPeer := apart(t, "VOLLEY_BTL=verbs", "VOLLEY_FAILURE_TIMEOUT=1s")
	swap(met, metPeer, 8)
	unconnected, _ := apart(t, "VOLLEY_BTL=verbs", "VOLLEY_FAILURE_TIMEOUT=1s")
	a, b := apart(t, "VOLLEY_BTL=^shm", "VOLLEY_FAILURE_TIMEOUT=1s")
	lose(t, 100)

	assert.Regexp(t, "no answer "+bothGIDs+".*retry counter exceeded", met.cannot(volley.ErrProcFailed, "send", 1, 1<<20))
	metPeer.cannot(volley.ErrProcFailed, "recv", 0, 1<<20)
	assert.Regexp(t, "no answer "+bothGIDs, unconnected.cannot(volley.ErrUnreachable, "send", 1, 8))
	fallsBackToTCP(a, b)
}

func fallsBackToTCP(a, b *rank) {
	a.t.Helper()
	talk(a, b, "tcp")
	assert.Contains(a.t, a.exit()+b.exit(), "from=verbs to=tcp")
}

func TestVerbsPortStaysDown(t *testing.T) {
	a, b := apart(t, "VOLLEY_BTL=verbs", "VOLLEY_FAILURE_TIMEOUT=3s")
	swap(a, b, 8)
	c, d := apart(t, "VOLLEY_BTL=^shm", patient)
	a.post("recv", 1, 8) // with nothing on its way, only the event can tell
	b.post("recv", 0, 8)
	rxe.Rewire(t, "ip link set veth0 down", "ip link set veth0 up")
	assert.Regexp(t, `no two ports are up .*rxe0:1 down`, a.fails(volley.ErrProcFailed)+b.fails(volley.ErrProcFailed))
	talk(c, d, "tcp")

	harness.Start(t, []string{"ip", "link", "set", "veth0", "up"}).Wait().OK(t)
	for c.do("transports", 1) == "tcp" {
		swap(c, d, 8)
	}
	rxe.ExpectTraffic(t, 2*(1<<20)/4096)
	swap(c, d, 1<<20)
	assert.Regexp(t, `^(.*from=verbs to=tcp.*\n){2}$`, c.exit()+d.exit())
}

func TestVerbsFindsASilentHostWhileOnlyReceiving(t *testing.T) {
	a, b := apart(t, "VOLLEY_BTL=verbs", "VOLLEY_FAILURE_TIMEOUT=2s")
	swap(a, b, 8)
	lose(t, 100)
	rxe.Rewire(t, "tc qdisc add dev lo root netem loss 100%", "tc qdisc del dev lo root")
	assert.Contains(t, a.cannot(volley.ErrProcFailed, "recv", 1, 8), "failure_timeout")
	b.cannot(volley.ErrProcFailed, "recv", 0, 8)
}

func TestVerbsStepsDownToASwitchsMTU(t *testing.T) {
	// The bucket drops what is longer than itself, and in one direction only.
	rxe.Rewire(t, "tc qdisc add dev veth1 root tbf rate 10gbit burst 1500 limit 10m", "tc qdisc del dev veth1 root")
	a, b := apart(t, "VOLLEY_BTL=verbs", "VOLLEY_FAILURE_TIMEOUT=3s")
	swap(a, b, 100_000)
	for _, r := range []*rank{a, b} {
		assert.Regexp(t, `^[^\n]*takes shorter packets than its ports[^\n]*MTU=1024\n$`, r.exit())
	}
}

func TestVerbsFallsBackToAnotherRail(t *testing.T) {
	rxe.Rewire(t, `ip link add veth2 type veth peer name veth3; ip addr add 10.78.0.1/24 dev veth2
		ip link set veth2 up; ip link set veth3 up; rdma link add first type rxe netdev veth2`, "ip link del veth2")
	rxe.AwaitPorts(t, 3)
	ranks := verbsPath.start(t, 2, patient)
	harness.Start(t, []string{"ip", "link", "set", "veth2", "down"}).Wait().OK(t)
	rxe.AwaitPorts(t, 2)
	talk(ranks[0], ranks[1], "verbs")
	for _, r := range ranks {
		require.Empty(t, r.exit())
	}
}
