package actors

import (
	"errors"
	"fmt"
	"net"
	"net/rpc"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testenv"
)

// patience ends before the harness's watchdog, so that actors that hang can still give their stacks.
const patience = testenv.Patience / 2

// A Stage is the actors of one test. When that ends, those that are left must close in silence and leak nothing, and no
// call may have run twice.
type Stage struct {
	// Dir is open to every user, and has a name that is short enough for sockets.
	Dir string

	t       testing.TB
	env     []string
	ledger  ledger
	actors  []*Actor // by ID, from 1
	audited int      // the first number that Audit has not seen
}

// NewStage gives every actor some variables, as KEY=value.
func NewStage(t testing.TB, env ...string) *Stage {
	dir, err := os.MkdirTemp("", "volley-") //nolint:usetesting // TempDir is neither short nor open
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	file := ledgerPath(dir)
	require.NoError(t, errors.Join(os.Chmod(dir, 0o777), os.WriteFile(file, nil, 0o600), os.Chmod(file, 0o666), os.Truncate(file, ledgerSize)))
	s := &Stage{Dir: dir, t: t, env: env, audited: 1}
	s.ledger, err = openLedger(dir)
	require.NoError(t, err)
	t.Cleanup(func() {
		defer func() { require.NoError(t, s.ledger.close()) }()
		s.requireAtMostOnce(1, s.ledger.next())
	})
	return s
}

// Path returns a place in Dir.
func (s *Stage) Path() Place { return Place{Address: "unix:" + filepath.Join(s.Dir, "socket")} }

// Start starts an actor on this host.
func (s *Stage) Start(adjust ...func(*exec.Cmd)) *Actor {
	s.t.Helper()
	return s.StartBy(func(command ...string) []string { return command }, adjust...)
}

// StartBy starts an actor through another command, such as a testbed.Host's, which must exec it.
func (s *Stage) StartBy(wrap func(command ...string) []string, adjust ...func(*exec.Cmd)) *Actor {
	s.t.Helper()
	return s.launch(1, wrap, adjust)[0]
}

// Job starts actors as the ranks of `volley run`, with flags for that. They share its Process.
func (s *Stage) Job(n int, flags ...string) []*Actor {
	s.t.Helper()
	return s.launch(n, func(command ...string) []string { return harness.Job(n, command, flags...) }, nil)
}

func (s *Stage) launch(n int, wrap func(...string) []string, adjust []func(*exec.Cmd)) []*Actor {
	t, first := s.t, len(s.actors)+1
	t.Helper()
	path := controlPath(s.Dir, fmt.Sprint(first))
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	require.NoError(t, err)
	defer func() { require.NoError(t, listener.Close()) }()
	require.NoError(t, errors.Join(os.Chmod(path, 0o666), listener.SetDeadline(time.Now().Add(patience))))
	process := harness.Start(t, wrap(harness.Program("actor", s.Dir, fmt.Sprint(first))...), slices.Insert(adjust, 0, harness.Env(s.env...))...)
	var ranks []*Actor
	t.Cleanup(func() { s.dismiss(process, first, ranks) })
	for range n {
		control, err := listener.Accept()
		require.NoError(t, err)
		a := &Actor{Process: process, stage: s, t: t, control: rpc.NewClient(control), inJob: n > 1}
		a.bare = a.Usage()
		ranks = append(ranks, a)
	}
	var inits []*Task
	numbers := make([]int, n)
	for i, a := range ranks {
		inits = append(inits, a.begin("Init", None(false), &numbers[i]))
	}
	s.actors = append(s.actors, make([]*Actor, n)...)
	for i, a := range ranks {
		inits[i].OK()
		a.id = uint32(first + numbers[i])
		s.actors[a.id-1] = a
	}
	return slices.Clone(s.actors[first-1:])
}

func (s *Stage) dismiss(process *harness.Process, id int, ranks []*Actor) {
	defer func() {
		if s.t.Failed() {
			result := process.Quit()
			s.t.Logf("actor %d:\n%.4000s%.30000s", id, result.Stdout, result.Stderr)
		}
		for _, a := range ranks {
			_ = a.control.Close() // it may be closed already
		}
	}()
	if !s.t.Failed() && !ranks[0].gone {
		exit(ranks...)
	}
}

// Await returns once something is so. It looks often, since no process can tell of it.
func (s *Stage) Await(what string, isSo func() bool) {
	s.t.Helper()
	for began := time.Now(); !isSo(); time.Sleep(time.Millisecond + time.Since(began)/20) {
		require.Less(s.t, time.Since(began), patience, "waiting until %s", what)
	}
}
