// Package process_test checks what only real processes can show: signals, namespaces, system-call
// filters, memory and CPU time.
package process_test

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/pmi"
	"github.com/volley/volley/internal/testing/cable"
	"github.com/volley/volley/internal/testing/fabrics"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testenv"
)

func TestMain(m *testing.M) {
	harness.Main(m, harness.Programs{"worker": runWorker, "gossip": cable.Gossip})
}

// A path is one way for messages to go.
type path struct {
	name, transport string
	env             []string
}

var paths = []path{
	{"shm", "shm", nil},
	{"shm-two-copies", "shm", []string{"VOLLEY_SHM_SINGLE_COPY=off"}},
	{"tcp", "tcp", []string{"VOLLEY_BTL=tcp"}},
	{"tcp-two-links", "tcp", []string{"VOLLEY_BTL=tcp", "VOLLEY_TCP_LINKS=2"}},
}

func init() {
	for _, row := range fabrics.Built {
		paths = append(paths, pathOf(row))
	}
}

func pathOf(row fabrics.Row) path {
	env := testenv.Params("mtl="+row.MTL+" "+row.Params, func(name, value string) string { return param.EnvName(name) + "=" + value })
	return path{row.Name, row.MTL, env}
}

func onPaths(t *testing.T, test func(*testing.T, path)) {
	t.Parallel()
	for _, p := range paths {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			test(t, p)
		})
	}
}

// start returns n ranks that have called Init and have not met.
func (p path) start(t *testing.T, n int, env ...string) []*rank {
	l := newLauncher(t, n)
	for range n {
		l.add(harness.Env(p.env...), harness.Env(env...))
	}
	return l.init()
}

// A launcher, unlike `volley run`, starts each rank in its own way, and lets a job outlive a rank.
type launcher struct {
	t      *testing.T
	size   int
	server *pmi.Server
	ranks  []*rank
}

func newLauncher(t *testing.T, size int) *launcher { return newNamedLauncher(t, size, rand.Text()) }

func newNamedLauncher(t *testing.T, size int, job string) *launcher {
	return &launcher{t: t, size: size, server: pmi.NewServer(job, make([]int, size), func(pmi.Fault) {})}
}

// add starts the next rank, which waits for commands.
func (l *launcher) add(adjust ...func(*exec.Cmd)) *rank {
	t, number := l.t, len(l.ranks)
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	ours, theirs := os.NewFile(uintptr(fds[0]), "pmi"), os.NewFile(uintptr(fds[1]), "pmi")
	defer theirs.Close()
	go func() {
		defer ours.Close()
		l.server.Serve(number, ours)
	}()

	stdin, commands, err := os.Pipe()
	require.NoError(t, err)
	defer stdin.Close()
	r := &rank{t: t, number: number, commands: commands}
	r.Process = harness.Start(t, harness.Program("worker"), append(adjust,
		harness.Env(pmi.EnvFD+"=3", pmi.EnvRank+"="+strconv.Itoa(number), pmi.EnvSize+"="+strconv.Itoa(l.size)),
		func(cmd *exec.Cmd) { cmd.Stdin, cmd.ExtraFiles = stdin, []*os.File{theirs} })...)
	t.Cleanup(func() {
		if !r.ended && !t.Failed() {
			assert.Empty(t, r.exit(), "rank %d's standard error", number)
		}
		commands.Close()
	})
	l.ranks = append(l.ranks, r)
	return r
}

func (l *launcher) init() []*rank {
	all(l.ranks, "init")
	return l.ranks
}

// A rank is the test's handle on a worker. It must end in good order, and in silence.
type rank struct {
	*harness.Process
	t        *testing.T
	number   int
	commands *os.File
	replies  int
	ended    bool
}

// post sends a command, and does not wait for the reply.
func (r *rank) post(words ...any) {
	r.t.Helper()
	_, err := fmt.Fprintln(r.commands, words...)
	require.NoError(r.t, err)
}

func (r *rank) reply() (text string, ok bool) {
	r.t.Helper()
	r.replies++
	line := strings.Split(r.Await("\n", r.replies), "\n")[r.replies-1]
	_, err := fmt.Sscanf(line, "%t %q", &ok, &text)
	require.NoError(r.t, err, line)
	return text, ok
}

func (r *rank) succeeds() string {
	r.t.Helper()
	text, ok := r.reply()
	require.True(r.t, ok, "rank %d: %s", r.number, text)
	return text
}

func (r *rank) fails(cause error) string {
	r.t.Helper()
	text, ok := r.reply()
	require.False(r.t, ok, "rank %d succeeded", r.number)
	require.Contains(r.t, text, strings.TrimPrefix(cause.Error(), "volley: "), "rank %d", r.number)
	return text
}

func (r *rank) do(words ...any) string {
	r.t.Helper()
	r.post(words...)
	return r.succeeds()
}

func (r *rank) count(words ...any) int {
	r.t.Helper()
	n, err := strconv.Atoi(r.do(words...))
	require.NoError(r.t, err)
	return n
}

func (r *rank) cannot(cause error, words ...any) string {
	r.t.Helper()
	r.post(words...)
	return r.fails(cause)
}

func all(ranks []*rank, words ...any) {
	ranks[0].t.Helper()
	for _, r := range ranks {
		r.post(words...)
	}
	for _, r := range ranks {
		r.succeeds()
	}
}

// talk has two ranks swap short and long messages, which must go by the given transport.
func talk(a, b *rank, transport string) {
	a.t.Helper()
	for _, size := range []int{8, 4 << 20} {
		a.post("swap", b.number, size)
		b.do("swap", a.number, size)
		a.succeeds()
	}
	require.Equal(a.t, transport, a.do("transports", b.number))
	require.Equal(a.t, transport, b.do("transports", a.number))
}

// exit has the rank close and exit, and returns its standard error.
func (r *rank) exit() string {
	r.t.Helper()
	r.commands.Close()
	r.ended = true
	return r.Wait().OK(r.t).Stderr
}

func (r *rank) kill() {
	r.t.Helper()
	r.Signal(syscall.SIGKILL)
	r.awaitDeath()
}

func (r *rank) awaitDeath() {
	r.t.Helper()
	r.ended = true
	require.Equal(r.t, -1, r.Wait().Status)
}

// stop returns once all the rank's threads have stopped.
func (r *rank) stop() {
	r.t.Helper()
	r.Signal(syscall.SIGSTOP)
	r.awaitStop()
}

func (r *rank) awaitStop() {
	r.t.Helper()
	require.NoError(r.t, unix.Waitid(unix.P_PID, r.PID(), new(unix.Siginfo), unix.WSTOPPED|unix.WEXITED|unix.WNOWAIT, nil))
}

func (r *rank) resume() { r.Signal(syscall.SIGCONT) }
