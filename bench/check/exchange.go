package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/volley/volley"
	"github.com/volley/volley/bench/internal/pattern"
)

var errStalled = errors.New("no progress")

// An exchange is one rank's end of the test of a pair. Both ends take the same steps. Wrong data does not stop them,
// so that they stay in step.
type exchange struct {
	process *volley.Process
	order
	*buffers
	comm       *volley.Comm // of the two
	self, peer int          // in comm
	serial     int          // of the last transfer, so that no two have the same content
	watchdog   *time.Timer

	mu   sync.Mutex
	step string
	end  End
}

// supervise runs an exchange until one step has taken too long. Atomics and matched transfers do not obey a context,
// so it may leave the exchange's goroutine behind. Buffers go back to spare only if nothing can still be using them.
func supervise(ctx context.Context, p *volley.Process, o order, spare chan *buffers) End {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	x := &exchange{process: p, order: o, serial: o.Tag << 10}
	x.watchdog = time.AfterFunc(o.Limit, func() { cancel(fmt.Errorf("%w for %v", errStalled, o.Limit)) })
	defer x.watchdog.Stop()
	done := make(chan error, 1)
	go func() {
		select {
		case x.buffers = <-spare:
		default:
			x.buffers = newBuffers(p)
		}
		err := x.run(ctx)
		x.release(p, spare, err == nil)
		done <- err
	}()
	var err error
	select {
	case err = <-done:
	case <-ctx.Done():
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	end := x.end
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		end.Fault = cmp.Or(end.Fault, faultOf(x.step, err))
	}
	return end
}

func faultOf(step string, err error) *Fault {
	f := &Fault{Verdict: Failed, Step: step, Error: shorten(err.Error())}
	switch {
	case errors.Is(err, errStalled):
		f.Verdict = Hung
	case errors.Is(err, volley.ErrUnreachable):
		f.Verdict = Unreachable
	case errors.Is(err, volley.ErrProcFailed) || errors.Is(err, volley.ErrPeerClosed):
		f.Verdict = Broken
	}
	return f
}

func (x *exchange) run(ctx context.Context) error {
	if err := x.join(ctx); err != nil {
		return err
	}
	defer x.comm.Free() //nolint:errcheck // it has no attributes
	if err := x.measure(ctx); err != nil || x.SpeedOnly {
		return err
	}
	if err := x.checkMessages(ctx); err != nil {
		return err
	}
	if err := x.checkWindow(ctx); err != nil {
		return err
	}
	if x.allocErr != nil { // last, so that it hides no worse fault
		x.note(faultOf("Alloc", x.allocErr))
	}
	return nil
}

// join makes the pair's communicator. A CreateGroup that failed would break World for every other pair, which a
// CreateInter does not do to its bridge.
func (x *exchange) join(ctx context.Context) error {
	x.begin("making a communicator")
	alone, err := x.process.Self().Dup(ctx)
	if err != nil {
		return err
	}
	defer alone.Free() //nolint:errcheck // it has no attributes
	world := x.process.World()
	inter, err := alone.CreateInter(ctx, 0, world, x.Peer, x.Tag)
	if err != nil {
		return err
	}
	defer inter.Free() //nolint:errcheck // it has no attributes
	x.comm, err = inter.Merge(ctx, world.Rank() > x.Peer)
	if err == nil {
		x.self, x.peer = x.comm.Rank(), 1-x.comm.Rank()
	}
	return err
}

// begin names the next step, and gives it the whole limit.
func (x *exchange) begin(format string, args ...any) {
	x.watchdog.Reset(x.Limit)
	x.mu.Lock()
	defer x.mu.Unlock()
	x.step = fmt.Sprintf(format, args...)
}

func (x *exchange) record(change func(*End)) {
	x.mu.Lock()
	defer x.mu.Unlock()
	change(&x.end)
}

// note keeps the first fault.
func (x *exchange) note(f *Fault) { x.record(func(e *End) { e.Fault = cmp.Or(e.Fault, f) }) }

func (x *exchange) noteWrong(format string, args ...any) {
	x.note(&Fault{Verdict: Wrong, Step: x.step, Error: fmt.Sprintf(format, args...)})
}

// nextContents returns what this end sends in the next transfer, and what the other does.
func (x *exchange) nextContents(size int) (mine, theirs pattern.Pattern) {
	x.serial++
	return pattern.Of(x.self, size, x.serial), pattern.Of(x.peer, size, x.serial)
}

func (x *exchange) verify(got []byte, want pattern.Pattern) {
	if offset := want.Mismatch(got); offset >= 0 {
		x.noteWrong("byte %d is %#02x, not %#02x", offset, got[offset], byte(want.Word(offset/8)>>(offset%8*8)))
	}
}
