package hosts_test

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testbed"
	"github.com/volley/volley/internal/testing/testenv"
)

func findRouter(t *testing.T, h *testbed.Host) int {
	for pid, command := range h.Processes() {
		if strings.Contains(command, " --router ") {
			return pid
		}
	}
	require.Fail(t, "no router", "among %v", h.Processes())
	return 0
}

// count prints numbered lines until SIGUSR1. Then it waits for the ranks in args to fail, and prints how many are left.
func count(args []string) error {
	told := make(chan os.Signal, 1)
	signal.Notify(told, unix.SIGUSR1)
	return inJob(func(world *volley.Comm) error {
		lines := 0
		for ; len(told) == 0; lines++ {
			fmt.Printf("%d line %d\n", world.Rank(), lines)
			time.Sleep(time.Millisecond)
		}
		for _, arg := range args {
			if _, err := world.Recv(forever, int(arg[0]-'0'), 0, nil); !errors.Is(err, volley.ErrProcFailed) {
				return fmt.Errorf("a receive from rank %s gave: %w", arg, err)
			}
		}
		survivors, err := world.Shrink(forever)
		if err == nil {
			fmt.Printf("%d wrote %d, and %d survive\n", world.Rank(), lines, survivors.Size())
		}
		return err
	})
}

// requireCounted checks that each of some ranks' lines came once and in order.
func requireCounted(t *testing.T, output string, survivors ...int) {
	next := map[int]int{}
	for line := range strings.Lines(output) {
		var rank, number int
		if _, err := fmt.Sscanf(line, "%d line %d", &rank, &number); err == nil {
			require.Equal(t, next[rank], number, "from rank %d", rank)
			next[rank]++
		}
	}
	for _, rank := range survivors {
		require.Equal(t, 1, strings.Count(output, fmt.Sprintf("%d wrote %d, and %d survive\n", rank, next[rank], len(survivors))), "from rank %d", rank)
	}
}

// startChain runs count on a chain of all the cluster's hosts, until every rank has printed.
func (s cluster) startChain(lost []string, flags ...string) *harness.Process {
	flags = append([]string{"--param", inRange, "--param", "failure_timeout=2s"}, flags...)
	launcher := s.start(s.HostList(1), len(s.Hosts), harness.Program("count", lost...), s.tree(1, flags...)...)
	launcher.Await(" line 20\n", len(s.Hosts))
	s.requireNoAgent()
	return launcher
}

// strikes are the ways to lose a host. Each returns what lets its processes end afterwards.
var strikes = map[string]func(*testing.T, *testbed.Host) (release func()){
	"router killed": func(t *testing.T, h *testbed.Host) func() { return strike(t, unix.SIGKILL, findRouter(t, h)) },
	"daemon killed": func(t *testing.T, h *testbed.Host) func() {
		return strike(t, unix.SIGKILL, find(t, h, "volley-daemon"))
	},
	"daemon stopped": func(t *testing.T, h *testbed.Host) func() {
		return strike(t, unix.SIGSTOP, find(t, h, "volley-daemon"))
	},
	"both stopped": func(t *testing.T, h *testbed.Host) func() {
		return strike(t, unix.SIGSTOP, findRouter(t, h), find(t, h, "volley-daemon"))
	},
	"unplugged": func(_ *testing.T, h *testbed.Host) func() {
		h.Unplug()
		return func() {}
	},
}

func strike(t *testing.T, sig unix.Signal, pids ...int) (release func()) {
	var victims []*os.Process
	for _, pid := range pids {
		victim, err := os.FindProcess(pid) // which still means it when its id is reused
		require.NoError(t, err)
		require.NoError(t, victim.Signal(sig))
		victims = append(victims, victim)
	}
	return func() {
		for _, victim := range victims {
			_ = victim.Signal(unix.SIGCONT) // it may have been killed
		}
	}
}

func TestHostsBelowALostOneAreAdopted(t *testing.T) {
	t.Parallel()
	for how, strike := range strikes {
		t.Run(how, func(t *testing.T) {
			s := newCluster(t, 4)
			launcher := s.startChain([]string{"1"}, "--ft")
			defer strike(t, s.Hosts[1])()
			launcher.Signal(unix.SIGUSR1) // an order that the lost host cannot pass on
			result := launcher.Wait().OK(t)
			requireCounted(t, result.Stdout, 0, 2, 3)
			assert.Regexp(t, `^volley: host h2 was lost, and with it rank 1: .*\n$`, result.Stderr)
		})
	}
}

func TestLauncherAdoptsPastSeveralLostHosts(t *testing.T) {
	s := newCluster(t, 4)
	launcher := s.startChain([]string{"0", "1"}, "--ft")
	defer strikes["both stopped"](t, s.Hosts[1])()
	strikes["router killed"](t, s.Hosts[0])
	launcher.Signal(unix.SIGUSR1)
	requireCounted(t, launcher.Wait().OK(t).Stdout, 2, 3)
}

func TestWithoutFTALostHostEndsTheTree(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"router killed", "both stopped"} {
		t.Run(how, func(t *testing.T) {
			s := newCluster(t, 3)
			launcher := s.startChain(nil)
			defer strikes[how](t, s.Hosts[1])()
			result := launcher.Wait()
			assert.Equal(t, 1, result.Status)
			assert.Regexp(t, `^volley run: host h2 was lost while running its ranks: .*\n$`, result.Stderr)
			assert.NotContains(t, fmt.Sprint(s.Hosts[2].Processes()), "count", "a rank below it has outlived the launcher")
		})
	}
}

func TestTreeOutlivesResetsAndAStoppedLauncher(t *testing.T) {
	s := newCluster(t, 3)
	launcher := s.startChain(nil, "--param", "failure_timeout=1s")
	for _, h := range []*testbed.Host{s.Hosts[0], s.Head} {
		h.Shell(`nft 'table ip cut { chain in { type filter hook input priority 0; tcp sport 7400-7499 tcp flags != syn|ack limit rate 1/hour burst 1 packets counter reject with tcp reset; }; }'
			until nft list table ip cut | grep -q 'packets 1 '; do sleep 0.01; done`)
	}
	require.Eventually(t, func() bool {
		return s.Hosts[0].Shell("ss -Htn state established 'sport >= 7400 and sport <= 7499' dst 10.77.0.254") != ""
	}, testenv.Patience/2, testenv.Patience/1000)
	launcher.Signal(unix.SIGTSTP)
	require.NoError(t, harness.AwaitStop(launcher.PID()))
	time.Sleep(4 * time.Second) // past every limit
	launcher.Signal(unix.SIGCONT)
	launcher.Signal(unix.SIGUSR1)
	result := launcher.Wait().OK(t)
	requireCounted(t, result.Stdout, 0, 1, 2)
	assert.Empty(t, result.Stderr)
}
