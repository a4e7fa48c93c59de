package volleynet

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/core"
)

// A reader is a connection's incoming half. Chunks wait in the Comm until Read receives them. It receives into its own
// buffer, because the receive stays posted if the deadline passes.
type reader struct {
	conn     *conn
	deadline deadline

	reading   sync.Mutex // held for a whole call
	buf       []byte
	unread    []byte
	stopped   bool
	ungranted int // the cost of the chunks received, less the credit returned for them

	mu           sync.Mutex
	receives     core.Queue[receive] // in the stream's order
	prefetched   int                 // the total cost of the receives that prefetch started
	taken, total uint32              // how many chunks were received, and how many the peer says it sent
	err          error               // returned after the last of receives
	ended        chan struct{}       // closed when err is set
}

type receive struct {
	volley.Request
	buf  []byte
	cost int // if it counts in stashed
}

func (r *reader) read(b []byte) (int, error) {
	r.reading.Lock()
	defer r.reading.Unlock()
	ctx := r.deadline.context()
	if ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	for len(r.unread) == 0 && len(b) > 0 {
		if err := r.fill(ctx); err != nil {
			return 0, err
		}
	}
	n := copy(b, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

// fill receives the next chunk into unread.
func (r *reader) fill(ctx context.Context) error {
	next, err := r.next()
	if err != nil {
		return err
	}
	status, err := next.Wait(ctx)
	switch {
	case err == nil:
	case errors.Is(err, volley.ErrPending):
		return context.Cause(ctx)
	case errors.Is(err, volley.ErrTruncated):
		r.drop(errProtocol)
		return errProtocol
	default:
		return r.awaitEnd(ctx)
	}
	r.mu.Lock()
	r.prefetched -= r.receives.Pop().cost
	r.taken++
	r.mu.Unlock()
	r.unread = next.buf[:status.Len]
	r.ungranted += cost(status.Len)
	if r.ungranted >= grant {
		r.ungranted -= grant
		r.conn.send(r.conn.remote.creditTag(), nil)
	}
	return nil
}

// next returns the oldest receive, and starts one if there is none.
func (r *reader) next() (receive, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.receives.Len() == 0 {
		if r.err != nil {
			return receive{}, r.finalError()
		}
		if r.buf == nil {
			r.buf = make([]byte, maxChunk)
		}
		p := r.conn.peer
		r.receives.Push(receive{Request: p.comm.Irecv(p.rank, r.conn.port.dataTag(), r.buf), buf: r.buf})
	}
	return *r.receives.At(0), nil
}

// awaitEnd is called after a receive has failed. It waits for the peer's frames, which tell whether any data was lost.
func (r *reader) awaitEnd(ctx context.Context) error {
	r.mu.Lock()
	r.forget()
	r.mu.Unlock()
	select {
	case <-r.ended:
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.finalError()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// finalError returns the error that follows the last receive. A chunk that was still at the peer is lost if the peer
// leaves, even though the frame sent after it has arrived. The caller holds mu.
func (r *reader) finalError() error {
	if errors.Is(r.err, io.EOF) && r.taken != r.total {
		return errCutShort
	}
	return r.err
}

// prefetch receives the chunks that have arrived, so that they stop counting against the eager_budget that all of the
// peer's messages share. It returns no credit. Only the peer's frame handler calls it.
func (r *reader) prefetch() {
	r.mu.Lock()
	defer r.mu.Unlock()
	p, tag := r.conn.peer, r.conn.port.dataTag()
	for r.err == nil {
		status, found, err := p.comm.Iprobe(p.rank, tag)
		switch {
		case errors.Is(err, volley.ErrRevoked) || errors.Is(err, volley.ErrClosed): // chunks may have been dropped
			r.setErr(err)
		case !found:
			return
		case status.Len > maxChunk || r.prefetched+cost(status.Len) > window:
			r.setErr(errProtocol)
		default:
			buf := make([]byte, status.Len)
			r.receives.Push(receive{p.comm.Irecv(p.rank, tag, buf), buf, cost(status.Len)})
			r.prefetched += cost(status.Len)
		}
	}
	p.discard(tag)
}

// end makes reads return cause after the data that has arrived.
func (r *reader) end(cause error) {
	r.prefetch()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.setErr(cause)
}

// finish ends a stream whose writer has closed it after that many chunks.
func (r *reader) finish(chunks uint32) {
	r.mu.Lock()
	r.total = chunks
	r.mu.Unlock()
	r.end(io.EOF)
}

// stop makes reads return cause at once, and reports whether this is its first call.
func (r *reader) stop(cause error) bool {
	r.deadline.shut(cause)
	r.reading.Lock()
	defer r.reading.Unlock()
	r.drop(cause)
	first := !r.stopped
	r.stopped = true
	return first
}

// drop discards all unread data. The caller holds reading.
func (r *reader) drop(cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.setErr(cause)
	r.forget()
}

// setErr keeps the first cause, and cancels the receives that no chunk has matched. The caller holds mu.
func (r *reader) setErr(cause error) {
	if r.err == nil {
		r.err = cause
		close(r.ended)
		for i := range r.receives.Len() {
			r.receives.At(i).Cancel()
		}
	}
}

// forget drops the receives and buffers. A receive in progress keeps its buffer alive. The caller holds both locks.
func (r *reader) forget() {
	r.receives, r.prefetched, r.buf, r.unread = core.Queue[receive]{}, 0, nil, nil
}
