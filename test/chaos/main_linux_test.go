// Package chaos_test kills, stops and cuts off real ranks, and checks what the others make of it.
package chaos_test

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/actors"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testbed"
)

// forever is the context of ranks, which the harness's watchdog ends from outside.
var forever = context.Background()

var scripts = map[string]func(*rank){
	"work": work, "midTransfer": midTransfer, "twice": twice, "closeAtOnce": closeAtOnce, "freed": freed,
	"busy": busy, "sleeper": sleeper, "waitedFor": waitedFor, "listener": listener, "partition": partition, "stuck": stuck,
	"woken": woken, "wokenInCollective": wokenInCollective, "unreported": unreported,
}

func TestMain(m *testing.M) {
	testbed.Parallel(8)
	programs := harness.Programs{"endure": endure, "actor": actors.Act}
	for name, script := range scripts {
		programs[name] = func(args []string) error { return runScript(script, args) }
	}
	harness.Main(m, programs)
}

// A rank is the process that runs a script. A failed assertion on it ends the process.
type rank struct {
	*volley.Process
	*require.Assertions
	world *volley.Comm
	me    int
	args  []string
}

// runScript says "done" if the script has passed, and Close has too.
func runScript(script func(*rank), args []string) error {
	p, err := join()
	if err != nil {
		return err
	}
	r := &rank{Process: p, world: p.World(), me: p.World().Rank(), args: args}
	r.Assertions = require.New(reporter(r.me))
	script(r)
	r.NoError(p.Close())
	r.say("done")
	return nil
}

// A reporter prints the failed assertions of a rank.
type reporter int

func (r reporter) Errorf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "rank %d %s:%s\n", r, assertionFailed, fmt.Sprintf(format, args...))
}

func (reporter) FailNow() { os.Exit(1) }

const assertionFailed = "failed an assertion"

func (r *rank) say(words ...any) { fmt.Print(r.me, ": ", fmt.Sprintln(words...)) }

// signal has taken effect when it returns, which one sent to the whole process need not have.
func (r *rank) signal(sig unix.Signal) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	r.NoError(unix.Tgkill(os.Getpid(), unix.Gettid(), sig))
}

// failures returns the ranks that are found to have failed from now on.
func (r *rank) failures() <-chan int {
	failed := make(chan int, r.world.Size())
	r.OnFailure(func(name volley.Name) { failed <- name.Rank })
	return failed
}

// barrier returns once every rank has called it. Unlike a Barrier, it succeeds whatever fails next.
func (r *rank) barrier() {
	if _, err := r.world.Agree(forever, 0); err != nil {
		r.ErrorIs(err, volley.ErrProcFailed)
	}
}

// shrink checks who is left, and that they can work together.
func (r *rank) shrink(c *volley.Comm, want ...int) *volley.Comm {
	c, err := c.Shrink(forever)
	r.NoError(err)
	r.Equal(want, ranksOf(c.Group()))
	got := make([]int, c.Size())
	r.NoError(volley.Allgather(forever, c, []int{r.me}, got))
	r.Equal(want, got)
	return c
}

// requireExcluded checks what a rank sees once it has been declared failed.
func (r *rank) requireExcluded(failed <-chan int) {
	for <-failed != r.me {
		continue
	}
	_, agreeErr := r.world.Agree(forever, 0)
	for _, err := range []error{agreeErr, r.Self().Send(forever, 0, 0, nil)} {
		r.ErrorIs(err, volley.ErrProcFailed)
		r.ErrorIs(err, volley.ErrClosed)
	}
	r.say("excluded")
}

// ranksOf returns the members' ranks in the job.
func ranksOf(g volley.Group) (ranks []int) {
	for i := range g.Size() {
		ranks = append(ranks, g.Name(i).Rank)
	}
	return ranks
}

// together runs subtests at once. They mostly wait, so -parallel's limit does not suit them.
func together(t *testing.T, setups []setup, test func(*testing.T, setup)) {
	var running sync.WaitGroup
	for _, s := range setups {
		running.Go(func() { t.Run(s.String(), func(t *testing.T) { test(t, s) }) })
	}
	running.Wait()
}
