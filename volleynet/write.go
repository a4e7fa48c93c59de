package volleynet

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/volley/volley"
)

// drainAfter is longer than a chunk normally waits for room on a link. A longer wait probably means that connections
// which nobody reads have used up the peer's eager_budget.
const drainAfter = time.Millisecond

// A writer is a connection's outgoing half.
type writer struct {
	conn      *conn
	deadline  deadline
	creditDue atomic.Bool // collectCredit has been called, and has yet to get its turn

	writing    sync.Mutex // held for a whole call
	credit     int
	chunks     uint32 // those that Write has counted as written
	stopped    bool
	readClosed bool           // the remote end has called CloseRead
	granting   volley.Request // a receive into notice
	notice     [1]byte
	sending    volley.Request // a send of held
	held       []byte
	drainTimer *time.Timer
}

func (w *writer) write(b []byte) (n int, err error) {
	defer w.collectDueCredit()
	w.writing.Lock()
	defer w.writing.Unlock()
	ctx, p := w.deadline.context(), w.conn.peer
	if ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	for err == nil && n < len(b) {
		chunk := b[n:min(n+maxChunk, len(b))]
		err = w.awaitTurn(ctx, cost(len(chunk)))
		if err != nil {
			break
		}
		if w.readClosed {
			return len(b), nil
		}
		w.credit -= cost(len(chunk))
		// An error is ignored here: Isend then either reports it or succeeds.
		if sent, _ := p.comm.TrySend(p.rank, w.conn.remote.dataTag(), chunk); sent {
			p.undrained.add(w.conn)
		} else {
			w.startSend(chunk)
			err = w.awaitSend(ctx)
		}
		if err == nil || w.sending != (volley.Request{}) { // a chunk that is still going will arrive
			n += len(chunk)
			w.chunks++
		}
	}
	return n, err
}

// awaitTurn returns once the last chunk has been sent, and there is credit for the next.
func (w *writer) awaitTurn(ctx context.Context, need int) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err := w.awaitSend(ctx); err != nil {
		return err
	}
	for w.credit < need && !w.readClosed {
		status, err := w.expectCredit().Wait(ctx)
		if errors.Is(err, volley.ErrPending) {
			return context.Cause(ctx)
		} else if err := w.granted(status, err); err != nil {
			return err
		}
	}
	return nil
}

// startSend sends a copy, so that Write can return at its deadline whatever the peer does.
func (w *writer) startSend(chunk []byte) {
	p := w.conn.peer
	w.held = append(w.held[:0], chunk...)
	w.sending = p.comm.Isend(p.rank, w.conn.remote.dataTag(), w.held)
	p.undrained.add(w.conn)
	if w.drainTimer == nil {
		w.drainTimer = time.AfterFunc(drainAfter, p.requestDrain)
	} else {
		w.drainTimer.Reset(drainAfter)
	}
}

func (w *writer) awaitSend(ctx context.Context) error {
	if w.sending == (volley.Request{}) {
		return nil
	}
	_, err := w.sending.Wait(ctx)
	if errors.Is(err, volley.ErrPending) {
		return context.Cause(ctx)
	}
	w.sending = volley.Request{}
	w.drainTimer.Stop()
	return err
}

func (w *writer) expectCredit() volley.Request {
	if w.granting == (volley.Request{}) {
		p := w.conn.peer
		w.granting = p.comm.Irecv(p.rank, w.conn.port.creditTag(), w.notice[:])
	}
	return w.granting
}

// granted handles the result of the receive in granting.
func (w *writer) granted(status volley.Status, err error) error {
	w.granting = volley.Request{}
	switch {
	case err != nil:
	case status.Len > 0:
		w.readClosed = true
	default:
		w.credit += grant
	}
	return err
}

// collectCredit receives the credit messages that an idle writer has left in the Comm, where they use up eager_budget.
// A Write that is under way does that as it returns.
func (w *writer) collectCredit() {
	w.creditDue.Store(true)
	w.collectDueCredit()
}

func (w *writer) collectDueCredit() {
	for w.creditDue.Load() && w.writing.TryLock() {
		w.creditDue.Store(false)
		w.receiveCredit()
		w.writing.Unlock()
	}
}

// receiveCredit never waits. The caller holds writing.
func (w *writer) receiveCredit() {
	if w.stopped { // no receive may be left pending
		w.conn.peer.discard(w.conn.port.creditTag())
		return
	}
	for w.credit <= window-grant {
		status, done, err := w.expectCredit().Test()
		if done {
			err = w.granted(status, err)
		}
		if !done || err != nil {
			return
		}
	}
}

// stop makes writes return cause. No chunk is started after it has returned.
func (w *writer) stop(cause error) (chunks uint32) {
	w.deadline.shut(cause)
	w.writing.Lock()
	defer w.writing.Unlock()
	w.granting.Cancel()
	w.granting, w.held, w.stopped = volley.Request{}, nil, true
	return w.chunks
}

// last returns the send of a chunk that its Write did not wait for, or the zero Request. Call it after stop.
func (w *writer) last() volley.Request {
	w.writing.Lock()
	defer w.writing.Unlock()
	return w.sending
}

// abort stops writes and cancels the last chunk, because the peer will receive no more.
func (w *writer) abort(cause error) {
	w.stop(cause)
	w.last().Cancel()
}
