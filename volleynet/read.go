package volleynet

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/core"
)

// A reader is a connection's incoming half. Chunks wait in the Comm until Read itself receives them.
// It does so into a buffer of its own, which a receive can keep when a deadline has passed.
type reader struct {
	conn *conn
	gate gate

	reading sync.Mutex // held for a whole call
	buf     []byte
	unread  []byte
	stopped bool
	owed    int // the cost of what was received, less what has been granted for it

	mu           sync.Mutex
	receives     core.Queue[receive] // in the stream's order
	stashed      int                 // what those cost that stash started
	taken, total uint32              // chunks: those received, and those that the peer says the stream had
	err          error               // what follows the last of receives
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
	ctx := r.gate.context()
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

// fill makes the next chunk unread.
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
	r.stashed -= r.receives.Pop().cost
	r.taken++
	r.mu.Unlock()
	r.unread = next.buf[:status.Len]
	if r.owed += cost(status.Len); r.owed >= grant {
		r.owed -= grant
		r.conn.send(r.conn.far.creditTag(), nil)
	}
	return nil
}

// next returns the first of receives, which it starts if there is none.
func (r *reader) next() (receive, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.receives.Len() == 0 {
		if r.err != nil {
			return receive{}, r.verdict()
		}
		if r.buf == nil {
			r.buf = make([]byte, maxChunk)
		}
		p := r.conn.peer
		r.receives.Push(receive{Request: p.comm.Irecv(p.rank, r.conn.port.dataTag(), r.buf), buf: r.buf})
	}
	return *r.receives.At(0), nil
}

// awaitEnd follows a receive that failed. Only the peer's frames can tell whether the stream was whole.
func (r *reader) awaitEnd(ctx context.Context) error {
	r.mu.Lock()
	r.forget()
	r.mu.Unlock()
	select {
	case <-r.ended:
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.verdict()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// verdict is err, once no receive is left. A chunk that waited at the peer can be lost with it, though
// the frame that followed has arrived. It needs mu.
func (r *reader) verdict() error {
	if errors.Is(r.err, io.EOF) && r.taken != r.total {
		return errCutShort
	}
	return r.err
}

// stash receives the chunks that have arrived, so that they stop using up the budget that all of the
// peer's messages share. It grants no credit. Only the peer's handler calls it, and end.
func (r *reader) stash() {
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
		case status.Len > maxChunk || r.stashed+cost(status.Len) > window:
			r.setErr(errProtocol)
		default:
			buf := make([]byte, status.Len)
			r.receives.Push(receive{p.comm.Irecv(p.rank, tag, buf), buf, cost(status.Len)})
			r.stashed += cost(status.Len)
		}
	}
	p.discard(tag)
}

// end has reads return cause after what has arrived.
func (r *reader) end(cause error) {
	r.stash()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.setErr(cause)
}

// finish is end for a stream that its writer has ended.
func (r *reader) finish(chunks uint32) {
	r.mu.Lock()
	r.total = chunks
	r.mu.Unlock()
	r.end(io.EOF)
}

// stop has reads return cause at once, and reports whether it is the first to.
func (r *reader) stop(cause error) bool {
	r.gate.shut(cause)
	r.reading.Lock()
	defer r.reading.Unlock()
	r.drop(cause)
	first := !r.stopped
	r.stopped = true
	return first
}

// drop lets go of all that is not yet read. It needs reading.
func (r *reader) drop(cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.setErr(cause)
	r.forget()
}

// setErr keeps the first cause, and withdraws the receives that no chunk has matched. It needs mu.
func (r *reader) setErr(cause error) {
	if r.err == nil {
		r.err = cause
		close(r.ended)
		for i := range r.receives.Len() {
			r.receives.At(i).Cancel()
		}
	}
}

// forget needs both locks. Receives that are under way keep their buffers.
func (r *reader) forget() {
	r.receives, r.stashed, r.buf, r.unread = core.Queue[receive]{}, 0, nil, nil
}
