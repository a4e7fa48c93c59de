package process_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testenv"
)

func TestSmallDevShm(t *testing.T) {
	t.Parallel()
	const fill = "sh cat /dev/zero >> /dev/shm/filler || true; test $(stat -f -c %a /dev/shm) = 0"
	for name, c := range map[string]struct{ size, afterInit string }{
		"64 MB":           {"64m", "sh true"},
		"1 MB":            {"1m", "sh true"},
		"full after Init": {"64m", fill},
	} {
		t.Run(name, func(t *testing.T) {
			testenv.Command(t, "mount")
			job := harness.Job(8, harness.Program("worker", "init", c.afterInit, "swap-with-all 1048576", "transports 0"))
			script := "mount -t tmpfs -o size=" + c.size + ` none /dev/shm; exec "$@"`
			result := harness.Start(t, append([]string{"sh", "-ec", script, "sh"}, job...), harness.Isolated(t, unix.CLONE_NEWNS)).Wait().OK(t)
			require.Equal(t, 7, strings.Count(result.Stdout, `"shm"`), result.Stdout)
			require.Empty(t, result.Stderr)
		})
	}
}

func TestDifferentHostNamesOnOneMachine(t *testing.T) {
	t.Parallel()
	l := newLauncher(t, 2)
	for _, name := range []string{"left", "right"} {
		l.add(harness.Isolated(t, unix.CLONE_NEWUTS)).do("hostname", name)
	}
	ranks := l.init()
	talk(ranks[0], ranks[1], "shm")
	require.Equal(t, "right", ranks[0].do("host", 1))
	ranks[1].kill()
	require.Contains(t, ranks[0].cannot(volley.ErrProcFailed, "recv", 1), "rank 1 on right")
}

// twoHosts starts two ranks with one host name, whose networks have only a veth pair in common.
func twoHosts(t *testing.T, env ...string) (a, b *rank) {
	testenv.Command(t, "ip")
	l := newLauncher(t, 2)
	for range 2 {
		l.add(harness.Isolated(t, unix.CLONE_NEWNET), harness.Env(env...))
	}
	a, b = l.ranks[0], l.ranks[1]
	a.do("sh ip link add eth0 type veth peer name eth0 netns", b.PID())
	for _, r := range l.ranks {
		r.do(fmt.Sprintf("sh ip addr add 10.9.0.%d/24 dev eth0; ip link set eth0 up; ip link set lo up", r.number+1))
	}
	l.init()
	return a, b
}

func TestOneHostNameOnTwoMachines(t *testing.T) {
	t.Parallel()
	a, b := twoHosts(t, "VOLLEY_TCP_IF=eth0", "VOLLEY_VERBOSE=on")
	require.Equal(t, a.do("host", 0), a.do("host", 1))
	talk(a, b, "tcp")
	require.Regexp(t, `route chosen.*tcp.*shm: .*another host`, a.exit()+b.exit())
}

func TestTwoMachinesOnLoopbackSayWhatToSet(t *testing.T) {
	t.Parallel()
	a, _ := twoHosts(t)
	require.Regexp(t, `shm: .*; tcp: .*tcp_if`, a.cannot(volley.ErrUnreachable, "send", 1, 8))
}

func TestCloseWithADeadRankOnAnotherMachine(t *testing.T) {
	t.Parallel()
	a, b := twoHosts(t, "VOLLEY_TCP_IF=eth0", "VOLLEY_FAILURE_TIMEOUT=1h")
	talk(a, b, "tcp")
	b.stop()
	a.do("send", 1, 1000, 100)
	b.kill()
	a.do("close")
}

func TestPIDNamespaces(t *testing.T) {
	t.Parallel()
	l := newLauncher(t, 3)
	l.add() // it can see the others, though they cannot see it or each other
	for range 2 {
		require.Equal(t, "1", l.add(harness.Isolated(t, unix.CLONE_NEWPID|unix.CLONE_NEWIPC|unix.CLONE_NEWNS)).do("sh echo $PPID"))
	}
	ranks := l.init()
	talk(ranks[0], ranks[1], "shm")
	talk(ranks[1], ranks[2], "shm")
	ranks[1].kill()
	ranks[2].cannot(volley.ErrProcFailed, "recv", 1)
}

func TestOrdinaryUsers(t *testing.T) {
	t.Parallel()
	setpriv := testenv.Command(t, "setpriv")
	if os.Geteuid() != 0 {
		testenv.Missing(t, "this test needs root, to be several users")
	}
	// The test binary lies where only its owner can go.
	dir := t.TempDir()
	program := filepath.Join(dir, "worker")
	_, err := shell(fmt.Sprintf("cp '%s' '%s'; chmod -R a+rX '%s'", harness.Program("")[0], program, filepath.Dir(dir)))
	require.NoError(t, err)

	l := newLauncher(t, 4)
	for _, id := range []string{"65534", "65534", "65533", "0"} {
		require.Equal(t, id, l.add(func(cmd *exec.Cmd) {
			cmd.Path, cmd.Dir = setpriv, dir
			cmd.Args = slices.Concat([]string{setpriv, "--reuid", id, "--regid", id, "--clear-groups", program}, cmd.Args[1:])
		}).do("sh id -u"))
	}
	ranks := l.init()
	for _, other := range ranks[1:] {
		talk(ranks[0], other, "shm")
	}
}

func TestChildrenInheritNoDescriptor(t *testing.T) {
	t.Parallel()
	const list, size = "sh ls /proc/self/fd", 1 << 20
	want, err := shell(strings.TrimPrefix(list, "sh "))
	require.NoError(t, err)
	l := newLauncher(t, 6)
	mixable := slices.DeleteFunc(slices.Clone(paths), func(p path) bool { return p.transport == "ofi" || p.transport == "ucx" }) // a job has one layer
	for number := range l.size {
		l.add(harness.Env(mixable[number%len(mixable)].env...))
	}
	first := l.ranks[0]
	require.Equal(t, want, first.do(list), "before Init")

	// Children start while connections are being made, from both ends, and data moves.
	for _, other := range l.init()[1:] {
		other.post("swap", 0, size)
		first.do("isend", other.number, size)
		first.do("irecv", other.number, size)
		for range 5 {
			require.Equal(t, want, first.do(list))
		}
		first.do("wait")
		other.succeeds()
		require.Equal(t, want, other.do(list))
	}
	require.Equal(t, []string{"shm", "tcp"}, []string{first.do("transports", 1), first.do("transports", 2)})
}
