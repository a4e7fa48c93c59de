package cm

import (
	"errors"
	"slices"
	"time"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/mtl"
)

// A send or a receive ends only once the transport has let go of its buffer. When the peer has gone, an [mtl.BulkOpener]
// may never do that, short of closing the endpoint. So its pieces go between endpoints that have no other use. When a
// piece is stranded on one, later pieces take a new one, and the old one closes as soon as no live peer needs it.
type bulkEndpoints struct {
	bulks      []*bulk   // that are open
	newest     *bulk     // takes new pieces; nil until one is needed
	reopenFrom time.Time // set once one has failed to open
	noBulk     bool      // none ever will
}

// A bulk is one such endpoint. A nil *bulk stands for the main endpoint.
type bulk struct {
	mtl.Transport
	pieces  int              // of live peers: sends until they complete, and receives until they are also confirmed
	refused bool             // it has refused a send since its last poll
	sent    map[*peer]uint64 // the number of the last piece to each peer, until the peer's receipt
}

// reopenAfter is the wait after a bulk endpoint has failed to open.
const reopenAfter = time.Second

// bulkEndpoint returns the one for a new piece. If staged is set, the transport must not get a caller's buffer.
func (l *Layer) bulkEndpoint() (b *bulk, staged bool) {
	opener, needed := l.transport.(mtl.BulkOpener)
	if needed && l.newest == nil && !l.noBulk && time.Now().After(l.reopenFrom) {
		l.openBulk(opener)
	}
	return l.newest, needed && l.newest == nil
}

func (l *Layer) openBulk(opener mtl.BulkOpener) {
	transport, err := opener.OpenBulk()
	if err != nil {
		l.noBulk = errors.Is(err, errors.ErrUnsupported)
		if !l.noBulk && l.reopenFrom.IsZero() {
			l.Logger.Warn("volley: long messages are copied once more, until a second endpoint can be opened", "mtl", l.name, "reason", err)
		}
		l.reopenFrom = time.Now().Add(reopenAfter)
		return
	}
	l.newest = &bulk{Transport: transport, sent: map[*peer]uint64{}}
	l.bulks = append(l.bulks, l.newest)
	l.watchEndpoints()
}

func (l *Layer) watchEndpoints() {
	descriptors := l.Descriptors()
	if !l.needsDoorbell {
		descriptors = append(descriptors, l.transport.Descriptor())
		for _, b := range l.bulks {
			descriptors = append(descriptors, b.Descriptor())
		}
	}
	l.Engine.SetDescriptors(descriptors)
	l.disarm()
}

func (l *Layer) transportOf(b *bulk) mtl.Transport {
	if b == nil {
		return l.transport
	}
	return b.Transport
}

func (b *bulk) count(pieces int) {
	if b != nil {
		b.pieces += pieces
	}
}

// strand notes that b still has a piece whose peer has been dropped.
func (l *Layer) strand(b *bulk) {
	b.count(-1)
	if b == l.newest {
		l.newest = nil
	}
	l.disarm()
}

// Which bulk endpoints to poll. One that has no piece is left out of most polls, which would slow short messages.
func (b *bulk) isActive() bool  { return b.pieces > 0 || b.refused }
func (b *bulk) mayBuffer() bool { return len(b.sent) > 0 }
func (*bulk) isOpen() bool      { return true }

// collectBulk acts on one poll of the bulk endpoints that are due, and closes those that have served their turn.
func (l *Layer) collectBulk(due func(*bulk) bool) (work int) {
	for _, b := range slices.Backward(l.bulks) { // the list may lose the one in hand
		if due(b) {
			b.refused = false
			work += l.completeAll(b.Poll())
		}
		if b != l.newest && b.pieces == 0 && !b.mayBuffer() {
			l.closeBulk(b)
			work++
		}
	}
	return work
}

func (l *Layer) closeBulk(b *bulk) {
	l.bulks = slices.DeleteFunc(l.bulks, func(other *bulk) bool { return other == b })
	l.watchEndpoints()
	if err := b.Close(); err != nil {
		l.Logger.Warn("volley: closing an endpoint", "mtl", l.name, "reason", err)
	}
	l.endLost(b)
}

// endLost ends the requests that waited only for an endpoint, which has now closed.
func (l *Layer) endLost(b *bulk) {
	for _, n := range l.table {
		if n.bulk == b && n.isLost() {
			l.complete(&mtl.Completion{Op: n.id, Err: core.ErrCanceled})
		}
	}
}

func (l *Layer) armBulk() bool {
	return l.collectBulk((*bulk).isOpen) == 0 && !slices.ContainsFunc(l.bulks, func(b *bulk) bool { return !b.Arm() })
}

// close closes every endpoint.
func (l *Layer) close() (err error) {
	l.Engine.SetDescriptors(l.Descriptors())
	for _, b := range l.bulks {
		err = errors.Join(err, b.Close())
		l.endLost(b)
	}
	l.bulkEndpoints = bulkEndpoints{}
	err = errors.Join(err, l.Endpoint.close())
	l.endLost(nil)
	return err
}

// Uses implements pml.Layer. It adds the sends that have outlived their peers.
func (l *Layer) Uses(memory []byte) bool {
	return l.Layer.Uses(memory) || l.pending[sendingPiece] > 0 && slices.ContainsFunc(l.table, func(n *operation) bool {
		return n.send != nil && sys.Overlap(n.send.Buf, memory)
	})
}
