// Package check is `volley bench check`, which tests the link between every two hosts of a job. It reaches the library
// through its public API only. The package is volley's own, and may change.
//
// One rank, the coordinator, gives orders to the others and judges their results. No collective spans the job, since
// that could need the very link that is broken.
package check

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/volley/volley"
)

// Options must be the same at all ranks.
type Options struct {
	// FailureTimeout is the job's parameter failure_timeout.
	FailureTimeout time.Duration
	// SlowPercent is the share of the typical bandwidth under which a pair is slow. With 0 none is.
	SlowPercent int
	// AvoidsRDMA says that the parameters rule out verbs, so that TCP is no fault.
	AvoidsRDMA bool
	// Log gets a line from the coordinator before each long wait.
	Log io.Writer
}

// limit is how long a rank may be silent, and one step of a pair may take. It lets the library give up first,
// since its error names the cause.
func (o Options) limit() time.Duration { return o.FailureTimeout*3/2 + 3*time.Second }

const (
	pingInterval = time.Second
	// These two must end within a launcher's grace period, which is 3 s under `volley run`.
	lastCallLimit = time.Second
	dismissalWait = 2 * time.Second
)

// Run is called at every rank. The rank that coordinated gets the report, and the others nil. If ctx ends, the report
// has the pairs that were done by then. Operations of failed pairs may be left pending, so end p with Shutdown or Abort.
func Run(ctx context.Context, p *volley.Process, o Options) (*Report, error) {
	if p.World().Size() < 2 {
		return nil, errors.New("the check needs at least 2 ranks; start one or more on each host")
	}
	l, err := layoutOf(p.World())
	if err != nil {
		return nil, err
	}
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	router := newRouter(p.World(), l)
	w := startWorker(serving, p, router, l, o.limit())
	go router.serve(serving, w.accept)

	following, stopFollowing := context.WithCancel(ctx)
	defer stopFollowing()
	context.AfterFunc(w.dismissed, stopFollowing)
	lost, takeOver := follow(following, router, l, o.limit())
	if takeOver {
		return newCoordinator(router, l, o, lost).run(ctx)
	}
	if ctx.Err() == nil {
		return nil, nil
	}
	select { // the coordinator still has to learn who is alive
	case <-w.dismissed.Done():
		return nil, nil
	case <-time.After(dismissalWait):
		return nil, fmt.Errorf("interrupted: %w", ctx.Err())
	}
}

// follow watches a lower rank until ctx ends or that rank closes. If none answers, this rank must take over as
// coordinator, and lost says why each was given up.
func follow(ctx context.Context, r *router, l layout, limit time.Duration) (lost map[int]error, takeOver bool) {
	lost = map[int]error{}
	self := r.world.Rank()
	if self == 0 {
		return lost, true
	}
	lower := slices.DeleteFunc(l.leaders(), func(rank int) bool { return rank >= self-1 })
	lower = append(lower, self-1)
	for watched := []int{0}; len(watched) > 0; {
		rank, errs := r.pingAny(ctx, watched, limit)
		for rank, err := range errs {
			if errors.Is(err, volley.ErrPeerClosed) {
				return nil, false
			}
			lost[rank] = err
		}
		if ctx.Err() != nil {
			return nil, false
		}
		if rank == nobody {
			watched = slices.DeleteFunc(slices.Clone(lower), func(rank int) bool { return lost[rank] != nil })
			continue
		}
		watched = []int{rank}
		pause(ctx, pingInterval)
	}
	return lost, true
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
