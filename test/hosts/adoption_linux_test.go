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

// gated ranks need no library, and end when there is a file "gate".
var gated = harness.Shell(`echo up; until [ -e gate ]; do sleep 0.05; done; echo $PMI_RANK survives`)

// startGated runs a rank on each host.
func (s cluster) startGated(radix int, flags ...string) *harness.Process {
	flags = append([]string{"--param", inRange, "--param", "failure_timeout=1s"}, flags...)
	launcher := s.start(s.HostList(1), len(s.Hosts), gated, s.tree(radix, flags...)...)
	launcher.Await("up", len(s.Hosts))
	return launcher
}

// requireSurvivors opens the gate, and returns what the launcher has said.
func (s cluster) requireSurvivors(launcher *harness.Process, ranks string) (stderr string) {
	s.Head.Shell("touch gate")
	result := launcher.Wait().OK(s.t)
	var survivors []string
	for _, line := range result.Lines() {
		if rank, survives := strings.CutSuffix(line, " survives"); survives {
			survivors = append(survivors, rank)
		}
	}
	require.Equal(s.t, ranks, strings.Join(survivors, " "), result.Stderr)
	return result.Stderr
}

// behindJumpHost leaves the head nothing but ssh.
func (s cluster) behindJumpHost() {
	s.Head.Shell(testenv.Command(s.t, "nft") + ` 'table ip wall { chain out { type filter hook output priority 0; tcp dport != 22 reject with tcp reset; }; }'`)
}

func TestTreeOutlivesAResetAndThenAnOutage(t *testing.T) {
	s := newCluster(t, 3)
	launcher := s.startChain(nil, "--param", "failure_timeout=10s")
	for _, h := range []*testbed.Host{s.Hosts[0], s.Head} {
		h.Shell(`nft 'table ip cut {
				chain in { type filter hook input priority 0; tcp sport 7400-7499 limit rate 1/hour burst 1 packets counter reject with tcp reset; }
				chain out { type filter hook output priority 0; tcp dport 7400-7499 tcp flags == syn drop; }
			}'
			until nft list table ip cut | grep -q 'packets 1 '; do sleep 0.01; done; sleep 2.5; nft delete table ip cut`)
	}
	launcher.Signal(unix.SIGUSR1)
	result := launcher.Wait().OK(t)
	requireCounted(t, result.Stdout, 0, 1, 2)
	assert.Empty(t, result.Stderr)
}

func TestChildrenGoBackToAHostThatAnswersAgain(t *testing.T) {
	s := newCluster(t, 3)
	launcher := s.startGated(1, "--param", "failure_timeout=4s")
	release := strike(t, unix.SIGSTOP, findRouter(t, s.Hosts[0]))
	defer release()
	s.requireLinks("1 2", "", "3", "")
	release()
	s.requireLinks("1", "2", "3", "")
	assert.Empty(t, s.requireSurvivors(launcher, "0 1 2"))
}

func TestOrphansWaitForAStoppedLauncher(t *testing.T) {
	s := newCluster(t, 3)
	launcher := s.startGated(1, "--ft")
	launcher.Signal(unix.SIGTSTP)
	require.NoError(t, harness.AwaitStop(launcher.PID()))
	s.Hosts[2].Shell("until pgrep --ns $$ --nslist net --runstates T; do sleep 0.01; done")
	strikes["router killed"](t, s.Hosts[1])
	time.Sleep(4 * time.Second) // past every limit
	launcher.Signal(unix.SIGCONT)
	s.requireSurvivors(launcher, "0 2")
}

func TestSignalReachesHostsBelowASilentOne(t *testing.T) {
	s := newCluster(t, 3)
	launcher := s.startGated(1, "--param", "failure_timeout=1h", "--grace", "1ms")
	defer strikes["both stopped"](t, s.Hosts[1])()
	launcher.Signal(unix.SIGTERM)
	assert.Equal(t, 143, launcher.Wait().Status)
	s.Hosts[2].RequireIdle()
}

func TestAdoptionBehindAJumpHost(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		hosts, radix int
		how          string
		victims      []int
		survivors    string
	}{
		"by a sibling":                 {4, 2, "router killed", []int{0}, "1 2 3"},
		"by the sibling that answers":  {6, 3, "both stopped", []int{0, 2}, "1 3 4 5"},
		"is needless without a daemon": {2, 1, "daemon killed", []int{0}, "1"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newCluster(t, c.hosts)
			s.behindJumpHost()
			launcher := s.startGated(c.radix, "--ft", "--param", "failure_timeout=2s")
			for _, victim := range c.victims {
				defer strikes[c.how](t, s.Hosts[victim])()
			}
			s.requireSurvivors(launcher, c.survivors)
		})
	}
}

func TestChildThatCouldNotBeDialledAtFirstIsAdopted(t *testing.T) {
	s := newCluster(t, 2)
	s.Hosts[0].Shell(`nft 'table ip cut { chain out { type filter hook output priority 0; tcp dport 7400-7499 reject; }; }'`)
	launcher := s.startGated(1, "--ft")
	defer strikes["both stopped"](t, s.Hosts[0])()
	s.requireSurvivors(launcher, "1")
}

func TestSilenceOfAHostThatHasFinishedEndsThoseOutOfReach(t *testing.T) {
	s := newCluster(t, 2)
	s.behindJumpHost()
	launcher := s.start("h1,h2", 2, harness.Shell(`echo up; [ $PMI_RANK = 0 ] || sleep 600`), s.tree(1, "--param", "failure_timeout=1s")...)
	launcher.Await("up", 2)
	s.Hosts[0].Shell("while pgrep --ns $$ --nslist net -xf volley-daemon; do sleep 0.01; done")
	defer strike(t, unix.SIGSTOP, findRouter(t, s.Hosts[0]))()
	assert.Regexp(t, `^volley run: host h2 was lost while running its ranks: its router cannot be reached`, launcher.Wait().Stderr)
}

func TestHostIsAdoptedPastManySilentOnes(t *testing.T) {
	s := newCluster(t, 9)
	launcher := s.startGated(1, "--ft", "--param", "failure_timeout=2s")
	for _, h := range s.Hosts[:8] {
		defer strikes["both stopped"](t, h)()
	}
	s.requireSurvivors(launcher, "8")
}

func TestHostThatOnlyItsParentCannotReach(t *testing.T) {
	s := newCluster(t, 3)
	launcher := s.startGated(1, "--param", "failure_timeout=2s")
	s.Hosts[0].Shell(`nft 'table ip cut { chain out { type filter hook output priority 0; ip daddr 10.77.0.2 drop; }; }'`)
	s.requireLinks("1 2", "", "3", "")
	assert.Empty(t, s.requireSurvivors(launcher, "0 1 2"))
}
