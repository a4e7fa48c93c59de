package conformance

import (
	"bytes"
	"errors"
	"slices"

	"github.com/volley/volley/btl"
)

// A transfer is one Stream or Get.
type transfer struct {
	end          *end
	header, want []byte
	source       []byte // a stream's payload, as lent
	exposed      []byte // what a Get reads
	target       []byte // where the data goes
	completed    bool
	err          error
	arrived      bool
}

func (t *transfer) Complete(err error) {
	if t.end.called("Complete", false) && t.completed {
		t.end.node.rig.Errorf("Complete was called twice")
	}
	t.completed, t.err = true, err
	t.end.lent--
	clear(t.source)
}

// stream offers a stream, and returns nil if it is refused.
func (e *end) stream(size int) *transfer {
	r := e.node.rig
	e.node.mu.Lock()
	defer e.node.mu.Unlock()
	n := e.streamed + 1
	header := pattern(n, n*16%(btl.MaxHeader+16))
	// Streams need not keep their order, so those with no header to tell them apart are alike.
	t := &transfer{end: e, header: header, want: pattern(n*len(header), size)}
	if !bytes.Equal(e.spare, t.want) { // a retry need not copy it again
		e.spare = append(e.spare[:0], t.want...)
	}
	t.source = e.spare
	r.ledger.Lock()
	e.offered = append(e.offered, t)
	r.ledger.Unlock()

	header = slices.Clone(header)
	defer clear(header)
	if e.link.(btl.Streamer).Stream(header, t.source, t) {
		e.streamed, e.spare = n, nil
		e.lent++
		return t
	}
	r.ledger.Lock()
	defer r.ledger.Unlock()
	e.offered = slices.DeleteFunc(e.offered, func(other *transfer) bool { return other == t })
	return nil
}

func (e *end) Place(header []byte, size int) ([]byte, error) {
	r := e.node.rig
	if e.called("Place", true) && e.placed != nil {
		r.Errorf("Place was called with a stream already placed")
	}
	if e.reject != nil {
		e.discarding = true
		return nil, e.reject
	}
	r.ledger.Lock()
	defer r.ledger.Unlock()
	i := slices.IndexFunc(e.far.offered, func(t *transfer) bool { return len(t.want) == size && bytes.Equal(t.header, header) })
	if i < 0 {
		r.Errorf("a stream of %d bytes arrived that the peer has not sent", size)
		return nil, errors.New("btltest: unknown stream")
	}
	e.placed = e.far.offered[i]
	e.far.offered = slices.Delete(e.far.offered, i, i+1)
	e.placed.target = make([]byte, size+guardSize)[:size]
	return e.placed.target, nil
}

func (e *end) Placed() {
	t := e.placed
	switch {
	case !e.called("Placed", true):
	case t == nil:
		e.node.rig.Errorf("Placed was called without Place")
	case !holds(t.target, t.want):
		e.node.rig.Errorf("a stream of %d bytes is not what was sent", len(t.want))
	default:
		t.arrived, t.target = true, nil
	}
	e.placed = nil
}

// guardSize is how many zero bytes follow a buffer that a transport writes to.
const guardSize = 64

func holds(guarded, want []byte) bool {
	return bytes.Equal(guarded, want) && bytes.Equal(guarded[len(guarded):cap(guarded)], make([]byte, guardSize))
}

// get starts a Get, and returns nil if it is refused.
func (e *end) get(dst, key []byte) *transfer {
	e.node.mu.Lock()
	defer e.node.mu.Unlock()
	t := &transfer{end: e}
	key = slices.Clone(key)
	defer clear(key)
	if !e.link.(btl.Getter).Get(dst, key, t) {
		return nil
	}
	e.lent++
	return t
}
