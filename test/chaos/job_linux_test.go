package chaos_test

import (
	"crypto/rand"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/rxe"
	"github.com/volley/volley/internal/testing/testbed"
	"github.com/volley/volley/internal/testing/testenv"
)

var (
	timeout    = flag.Duration("chaos.timeout", 2*time.Second, "the ranks' failure_timeout, which the machine's own stalls must stay below")
	transports = flag.String("chaos.btl", "shm,tcp", "the transports to try")
)

// A setup is a way to start a job.
type setup struct {
	unlaunched bool   // by rendezvous, where no launcher tells of a failure or ends a rank
	transport  string // between ranks on one host
	withoutFT  bool

	cluster *testbed.Cluster // nil for this host
	far     []int            // the first ranks or the last, which run on its host and not on its head
}

func everySetup() (setups []setup) {
	for transport := range strings.SplitSeq(*transports, ",") {
		setups = append(setups, setup{transport: transport}, setup{transport: transport, unlaunched: true})
	}
	return setups
}

func (s setup) String() string {
	name := s.transport + ",run"
	if s.unlaunched {
		name = s.transport + ",unlaunched"
	}
	if s.withoutFT {
		name += ",ft=off"
	}
	return name
}

// A job is its launcher, or each of its ranks.
type job struct {
	setup
	t         *testing.T
	processes []*harness.Process
}

func (s setup) start(t *testing.T, n int, command []string, env ...string) *job {
	t.Helper()
	btl := s.transport
	if btl == "verbs" {
		rxe.Need(t)
		rxe.ExpectTraffic(t, 1)
	} else if btl == "shm" && s.cluster != nil {
		btl = "shm,tcp"
	}
	env = append([]string{"VOLLEY_BTL=" + btl, "VOLLEY_FAILURE_TIMEOUT=" + timeout.String()}, env...)
	j := &job{setup: s, t: t}
	if !s.unlaunched {
		j.processes = append(j.processes, harness.Start(t, s.on(-1, harness.Job(n, command, s.flags(n)...)), harness.Env(env...)))
		return j
	}
	env = append(env, fmt.Sprint("VOLLEY_FT=", !s.withoutFT), fmt.Sprint("VOLLEY_SIZE=", n),
		"VOLLEY_SECRET="+rand.Text(), "VOLLEY_RENDEZVOUS="+s.rendezvous(t))
	for rank := range n {
		j.processes = append(j.processes, harness.Start(t, s.on(rank, command), harness.Env(env...), harness.Env(fmt.Sprint("VOLLEY_RANK=", rank))))
	}
	return j
}

func (s setup) flags(n int) (flags []string) {
	if !s.withoutFT {
		flags = append(flags, "--ft")
	}
	if s.cluster == nil {
		return flags
	}
	hosts := []string{fmt.Sprint("head:", n-len(s.far)), fmt.Sprint("h1:", len(s.far))}
	if s.far[0] == 0 {
		slices.Reverse(hosts)
	}
	return append(flags, "--host", strings.Join(hosts, ","))
}

func (s setup) on(rank int, command []string) []string {
	switch {
	case s.cluster == nil:
		return command
	case slices.Contains(s.far, rank):
		return s.cluster.Hosts[0].Command(command...)
	}
	return s.cluster.Head.Command(command...)
}

// rendezvous returns the address of rank 0.
func (s setup) rendezvous(t *testing.T) string {
	switch {
	case slices.Contains(s.far, 0):
		return "10.77.0.1:7400"
	case s.cluster != nil:
		return "10.77.0.254:7400"
	}
	return testenv.ReserveAddress(t)
}

func (j *job) process(rank int) *harness.Process { return j.processes[rank%len(j.processes)] }

// await waits for a rank to say something.
func (j *job) await(rank int, words ...any) {
	j.t.Helper()
	j.process(rank).Await(fmt.Sprint(rank, ": ", fmt.Sprintln(words...)), 1)
}

// wake needs an unlaunched setup, and a rank that has stopped.
func (j *job) wake(rank int) { j.process(rank).Signal(unix.SIGCONT) }

// said waits for a rank to end, and returns its lines.
func (j *job) said(rank int) (lines []string) {
	j.t.Helper()
	result := j.process(rank).Wait()
	require.NotContains(j.t, result.Stderr, assertionFailed, result.Stdout)
	for line := range strings.Lines(result.Stdout) {
		if text, found := strings.CutPrefix(line, fmt.Sprint(rank, ": ")); found {
			lines = append(lines, strings.TrimSpace(text))
		}
	}
	return lines
}

// requireDone waits for some ranks to end in good order.
func (j *job) requireDone(ranks ...int) {
	j.t.Helper()
	for _, rank := range ranks {
		require.Contains(j.t, j.said(rank), "done", "rank %d\n%s", rank, j.process(rank).Wait().OK(j.t).Stderr)
	}
}

// logOnFailure adds what every rank said to a test that fails. A rank that still runs gives its stacks.
func (j *job) logOnFailure() {
	if !j.t.Failed() {
		return
	}
	for _, p := range j.processes {
		result := p.Quit()
		j.t.Logf("process %d:\n%s%s", p.PID(), result.Stdout, result.Stderr)
	}
}

// cutOff is input for nft that drops all that a host exchanges with others, and tells nobody. ARP goes
// on, so that no kernel can give up early.
const cutOff = `table inet cut {
	chain in { type filter hook prerouting priority 0; iifname eth0 drop; }
	chain out { type filter hook postrouting priority 0; oifname eth0 drop; }
}
`

// apart returns s with some ranks on a second host.
func (s setup) apart(t *testing.T, far ...int) setup {
	testenv.Command(t, "nft")
	s.cluster, s.far = testbed.New(t, 1), far
	return s
}

func (j *job) cut() { j.cluster.Hosts[0].Shell("nft -f - <<END\n" + cutOff + "END") }
