package load

import (
	"context"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/volley/volley/internal/sys"
)

const (
	// spinTime is the end of a wait that is not slept through. Go's timers are up to a millisecond late.
	spinTime = 2 * time.Millisecond
	// holdTime is the end of a wait in which the thread keeps its CPU, unless a call is in flight.
	holdTime = 5 * time.Microsecond
)

// A Spinner waits more exactly than a timer does, and gives way to whatever polls for the calls in flight.
type Spinner struct {
	netpoll *sys.Netpoll
	timer   *time.Timer
}

// NewSpinner returns a Spinner, which the caller must Close.
func NewSpinner() (*Spinner, error) {
	netpoll, err := sys.NewNetpoll()
	if err != nil {
		return nil, err
	}
	return &Spinner{netpoll: netpoll, timer: time.NewTimer(0)}, nil
}

// Wait is a Generator's Wait.
func (s *Spinner) Wait(ctx context.Context, until time.Time, inFlight *atomic.Int32) {
	for left := time.Until(until); left > 0 && ctx.Err() == nil; left = time.Until(until) {
		switch {
		case left > spinTime:
			s.sleep(ctx, left-spinTime)
		case inFlight.Load() > 0:
			s.giveWay()
		case left > holdTime:
			sys.YieldLocally()
			sys.Yield() // the server may be on this CPU
		}
	}
}

func (s *Spinner) sleep(ctx context.Context, d time.Duration) {
	s.timer.Reset(d)
	select {
	case <-s.timer.C:
	case <-ctx.Done():
	}
}

// giveWay lets other goroutines and threads run. A poller that has gone to sleep wakes only when Go polls the network,
// which a P that always has a goroutine to run does not do.
func (s *Spinner) giveWay() {
	if s.netpoll.Pending() {
		s.netpoll.Yield(spinTime)
	}
	runtime.Gosched()
	sys.Yield()
}

// Close releases it.
func (s *Spinner) Close() {
	s.timer.Stop()
	s.netpoll.Close()
}
