package chaos_test

import (
	"errors"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testbed"
)

func (r *rank) timeout() time.Duration {
	d, err := time.ParseDuration(r.args[0])
	r.NoError(err)
	return d
}

// busy keeps rank 1 out of the library for longer than a silent rank would last.
func busy(r *rank) {
	r.barrier()
	if r.me == 1 {
		garbage := make([][]*int, 1<<10)
		for end, i := time.Now().Add(r.timeout()*8/5), 0; time.Now().Before(end); i++ {
			if r.args[1] == "collects" {
				garbage[i%len(garbage)] = slices.Repeat([]*int{new(i)}, 1<<12)
				if i%len(garbage) == 0 {
					runtime.GC()
				}
			} else {
				r.NotZero(spin())
			}
		}
	}
	r.shrink(r.world, 0, 1, 2)
}

// spin makes no call at which the scheduler could step in.
//
//go:noinline
func spin() (x uint64) {
	for range 200_000_000 {
		x = x*6364136223846793005 + 1
	}
	return x
}

func TestABusyRankHasNotFailed(t *testing.T) {
	t.Parallel()
	ways := [][2]string{{"computes", "1"}, {"collects", "1"}, {"computes", "2"}}
	for i, how := range testbed.Size(ways[:2], ways) {
		t.Run(how[0]+",GOMAXPROCS="+how[1], func(t *testing.T) {
			t.Parallel()
			setups := everySetup()
			j := setups[i%len(setups)].start(t, 3, harness.Program("busy", timeout.String(), how[0]), "GOMAXPROCS="+how[1])
			defer j.logOnFailure()
			j.requireDone(0, 1, 2)
		})
	}
}

// sleeper has rank 1 pause for a third of the timeout, and then until the others have given up on it.
func sleeper(r *rank) {
	failed := r.failures()
	r.barrier()
	if r.me == 1 {
		r.pauser(r.timeout() / 3)()
	}
	r.shrink(r.world, 0, 1, 2)
	r.barrier()
	if r.me == 1 {
		r.signal(unix.SIGSTOP)
		r.requireExcluded(failed)
		return
	}
	_, err := r.world.Recv(forever, 1, 0, nil)
	r.ErrorIs(err, volley.ErrProcFailed)
	r.say("gave up")
	time.Sleep(200 * time.Millisecond) // for it to wake
	r.ErrorIs(r.world.Send(forever, 1, 0, nil), volley.ErrProcFailed)
	r.shrink(r.world, 0, 2)
}

func TestAShortPauseIsHarmlessAndALongOneIsFinal(t *testing.T) {
	t.Parallel()
	together(t, everySetup(), func(t *testing.T, s setup) {
		j := s.start(t, 3, harness.Program("sleeper", timeout.String()))
		defer j.logOnFailure()
		j.await(0, "gave up")
		if s.unlaunched { // else it is killed, or the job could not end
			j.wake(1)
			j.requireDone(1)
		}
		j.requireDone(0, 2)
	})
}

// waitedFor has rank 1 stop for three times the timeout, with more on its way to it than any buffer holds.
func waitedFor(r *rank) {
	const count, size = 2000, 10_000
	r.barrier()
	if r.me == 1 {
		r.pauser(3 * r.timeout())()
	}
	for range count {
		if r.me == 0 {
			r.NoError(r.world.Send(forever, 1, 1, make([]byte, size)))
		} else {
			_, err := r.world.Recv(forever, 0, 1, make([]byte, size))
			r.NoError(err)
		}
	}
	r.shrink(r.world, 0, 1)
}

func TestWithoutFTAStoppedRankIsWaitedFor(t *testing.T) {
	t.Parallel()
	together(t, everySetup(), func(t *testing.T, s setup) {
		s.withoutFT = true
		if s.transport == "tcp" {
			s = s.apart(t, 1)
		}
		j := s.start(t, 2, harness.Program("waitedFor", timeout.String()), "VOLLEY_EAGER_BUDGET=64MiB")
		defer j.logOnFailure()
		j.requireDone(0, 1)
	})
}

// listener has rank 0 only receive, while rank 1 has data on its way.
func listener(r *rank) {
	r.barrier()
	r.say("ready")
	var err error
	for err == nil {
		if r.me == 0 {
			_, err = r.world.Recv(forever, 1, 0, nil)
		} else if err = r.world.Send(forever, 0, 0, nil); err == nil {
			time.Sleep(100 * time.Millisecond)
		}
	}
	r.ErrorIs(err, volley.ErrProcFailed)
	r.Equal([]int{1 - r.me}, ranksOf(r.world.Failed()))
}

func TestALostHostIsFoundWithOrWithoutFT(t *testing.T) {
	t.Parallel()
	setups := []setup{{transport: "tcp", unlaunched: true}, {transport: "tcp", unlaunched: true, withoutFT: true}}
	together(t, setups, func(t *testing.T, s setup) {
		j := s.apart(t, 1).start(t, 2, harness.Program("listener"))
		defer j.logOnFailure()
		j.await(0, "ready")
		j.await(1, "ready")
		j.cluster.Hosts[0].Shell("ip link set eth0 down")
		j.requireDone(0, 1)
	})
}

// partition has ranks 3 and 4 on the far side, and makes no call until it has heard of the other.
func partition(r *rank) {
	failed, mine := r.failures(), []int{0, 1, 2}
	if r.me > 2 {
		mine = []int{3, 4}
	}
	r.barrier()
	r.say("ready")
	for range r.world.Size() - len(mine) {
		r.NotContains(mine, <-failed)
	}
	r.shrink(r.world, mine...)
	if r.me > 2 && r.args[0] == "ends" {
		select {}
	}
}

func TestEachSideOfAPartitionSeesTheOtherFail(t *testing.T) {
	t.Parallel()
	together(t, everySetup(), func(t *testing.T, s setup) {
		j := s.apart(t, 3, 4).start(t, 5, harness.Program("partition", map[bool]string{false: "ends"}[s.unlaunched]))
		defer j.logOnFailure()
		for rank := range 5 {
			j.await(rank, "ready")
		}
		j.cut()
		j.requireDone(0, 1, 2)
		if s.unlaunched {
			j.requireDone(3, 4)
		} else {
			require.Contains(t, j.process(0).Wait().Stderr, "h1")
		}
		j.cluster.RequireIdle()
	})
}

// unlaunchedSetups are those in which nothing kills a stopped rank, so that it can wake.
func unlaunchedSetups() []setup {
	return slices.DeleteFunc(everySetup(), func(s setup) bool { return !s.unlaunched })
}

// woken has rank 1 stop, and on waking find its peer gone before it has handled what that said.
func woken(r *rank) {
	r.barrier()
	if r.me == 1 {
		r.signal(unix.SIGSTOP)
	}
	_, err := r.world.Recv(forever, 1-r.me, 0, nil)
	_, agreeErr := r.world.Agree(forever, 0)
	r.ErrorIs(err, volley.ErrProcFailed)
	r.Equal(r.me == 1, errors.Is(agreeErr, volley.ErrClosed), "%v", agreeErr)
}

func TestAWokenRankDecidesNothingAlone(t *testing.T) {
	t.Parallel()
	together(t, slices.Repeat(unlaunchedSetups(), testbed.Size(1, 3)), func(t *testing.T, s setup) {
		j := s.start(t, 2, harness.Program("woken"), "GOMAXPROCS=1")
		defer j.logOnFailure()
		j.requireDone(0)
		j.wake(1)
		j.requireDone(1)
	})
}

// wokenInCollective has rank 1 wait in a collective that the others never enter. Its link to rank 0 breaks there.
func wokenInCollective(r *rank) {
	resumed := make(chan os.Signal, 1)
	signal.Notify(resumed, unix.SIGCONT)
	failed := r.failures()
	r.barrier()
	r.NoError(r.world.Barrier(forever))
	r.say("ready")
	if r.me == 1 {
		r.ErrorIs(volley.Bcast(forever, r.world, 0, []int{0}), volley.ErrProcFailed)
		r.requireExcluded(failed)
		return
	}
	r.say("failed", <-failed)
	<-resumed // so that rank 2 is still there to be stopped, however late that comes
	r.shrink(r.world, 0, 2)
	r.Equal([]int{1}, ranksOf(r.world.Failed()))
}

func TestAWokenRanksCollectiveBlamesNobody(t *testing.T) {
	t.Parallel()
	together(t, slices.Repeat(unlaunchedSetups(), testbed.Size(1, 3)), func(t *testing.T, s setup) {
		j := s.start(t, 3, harness.Program("wokenInCollective"), "GOMAXPROCS=1")
		defer j.logOnFailure()
		for rank := range 3 {
			j.await(rank, "ready")
		}
		time.Sleep(*timeout / 10)
		j.process(1).Stop()
		time.Sleep(*timeout * 9 / 10)
		j.process(2).Stop() // so that it has not yet broken with rank 1 when that speaks
		j.await(0, "failed", 1)
		j.wake(1)
		j.await(1, "excluded")
		j.wake(2)
		j.wake(0)
		j.requireDone(0, 1, 2)
	})
}
