package rma

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/bml"
	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/progress"
	"github.com/volley/volley/internal/rma/heap"
	"github.com/volley/volley/internal/rma/wire"
)

// These tests play the origins, frame by frame, to a target with one window among 4 ranks.

const windowID, windowSize = 7, 64

// registrar is a transport that registers everything.
type registrar struct{ btl.Transport }

func (registrar) Register([]byte, btl.Use) (bool, error) { return true, nil }
func (registrar) Deregister([]byte)                      {}

func newTarget(t testing.TB) *Window {
	params, _, err := param.Resolve()
	require.NoError(t, err)
	engine, err := progress.New(params, 1)
	require.NoError(t, err)
	t.Cleanup(engine.Stop)
	s := New(Config{
		BML: bml.New(bml.Config{Engine: engine}), Heap: heap.New([]btl.Transport{registrar{}}, engine.Do),
		MessagesUse: func([]byte) bool { return false },
	})
	w, err := s.Open(windowID, core.Range(core.Name{}, 4), windowSize)
	require.NoError(t, err)
	t.Cleanup(func() {
		if !w.retired {
			w.Retire()
		}
	})
	return w
}

// An origin is the far end of a link, which arrives through the named adapter.
type origin struct {
	btl.Link
	btl.Accessor
	adapter string
	channel *channel
	heard   []wire.Kind
}

func (o *origin) Grant(*btl.File) []byte { return []byte("key") }
func (o *origin) Adapter() string        { return o.adapter }

func (o *origin) Send(header, _ []byte) bool {
	o.heard = append(o.heard, wire.Kind(header[1]))
	return true
}

func (w *Window) origin(rank int, adapter string) *origin {
	o := &origin{adapter: adapter}
	o.channel = w.service.newChannel(&bml.Link{Link: o, Limits: btl.Limits{MaxFrame: btl.MinFrame}, Peer: w.service.BML.Peer(core.Name{Rank: rank})})
	return o
}

// hears returns what the target has sent since the last call.
func (o *origin) hears() (kinds []wire.Kind) {
	o.channel.advance()
	kinds, o.heard = o.heard, nil
	return kinds
}

func (o *origin) says(t *testing.T, h wire.Header, payload ...byte) []wire.Kind {
	h.Window += windowID
	require.NoError(t, o.channel.Deliver(append(h.Append(nil), payload...)))
	return o.hears()
}

func kinds(k ...wire.Kind) []wire.Kind { return k }

var attach, add = wire.Header{Kind: wire.Attach}, wire.Header{Kind: wire.FetchAdd, A: 1}

func TestTheTargetChecksEveryAccess(t *testing.T) {
	w := newTarget(t)
	member, stranger := w.origin(1, ""), w.origin(4, "")
	for _, offset := range []uint64{windowSize - 1, windowSize, math.MaxInt64, 1 << 63, math.MaxUint64} {
		assert.Equal(t, kinds(wire.Outside), member.says(t, wire.Header{Kind: wire.Put, Offset: offset}, 1, 1))
		assert.Equal(t, kinds(wire.Outside), member.says(t, wire.Header{Kind: wire.Get, Offset: offset, A: 2}))
		assert.Equal(t, kinds(wire.Outside), member.says(t, wire.Header{Kind: wire.Get, Offset: 2, A: offset}))
		assert.Equal(t, kinds(wire.Outside), member.says(t, wire.Header{Kind: wire.FetchAdd, Offset: offset, A: 1}))
	}
	assert.Equal(t, kinds(wire.Outside), member.says(t, wire.Header{Kind: wire.CompareSwap, Offset: 4, B: 1}))
	assert.Equal(t, kinds(wire.Missing), member.says(t, wire.Header{Kind: wire.Put, Window: 1}, 1))
	assert.Equal(t, kinds(wire.Missing), stranger.says(t, wire.Header{Kind: wire.Put}, 1))
	assert.Equal(t, kinds(wire.Missing), stranger.says(t, wire.Header{Kind: wire.Get, A: 1}))
	assert.Empty(t, stranger.says(t, attach))
	assert.Equal(t, make([]byte, len(w.own.Bytes)), w.own.Bytes)
	assert.Equal(t, kinds(wire.Stored), member.says(t, wire.Header{Kind: wire.Put, Offset: windowSize - 1}, 1))
}

func TestAnAtomicFromElsewhereWaitsForEveryLease(t *testing.T) {
	for _, elsewhere := range []string{"", "second"} {
		w := newTarget(t)
		a, b, other := w.origin(1, "first"), w.origin(2, "first"), w.origin(3, elsewhere)
		for _, o := range []*origin{a, b, other} {
			require.Equal(t, kinds(wire.Granted), o.says(t, attach))
		}
		assert.Equal(t, kinds(wire.Leased, wire.Leased), append(a.says(t, add), b.says(t, add)...))

		assert.Empty(t, other.says(t, add))
		assert.Equal(t, kinds(wire.Recall), a.says(t, add), "no new lease")
		assert.Empty(t, append(a.says(t, wire.Header{Kind: wire.Recalled}), other.hears()...))
		assert.EqualValues(t, noAtomics, w.mode().Load())
		assert.Equal(t, make([]byte, windowSize), w.Memory())

		b.channel.Ended(core.ErrProcFailed)
		assert.Equal(t, kinds(wire.Fetched, wire.Fetched), append(a.hears(), other.hears()...))
		assert.EqualValues(t, 2, apply(w.Memory(), btl.FetchAdd, 0, 0))
	}
}

func TestMemoryOutlastsItsKeysAndStreams(t *testing.T) {
	w := newTarget(t)
	holder, streamer := w.origin(1, "first"), w.origin(2, "")
	holder.says(t, attach)
	_, err := streamer.channel.Place((&wire.Header{Kind: wire.Put, Window: windowID}).Append(nil), 8)
	require.NoError(t, err)
	w.Retire()
	assert.Equal(t, kinds(wire.Evict), holder.hears())
	holder.says(t, wire.Header{Kind: wire.Evicted})
	assert.Contains(t, w.service.windows, w.id)
	w.service.Engine.Do(streamer.channel.Placed)
	assert.Empty(t, w.service.windows)
}

func FuzzFrames(f *testing.F) {
	for kind := range wire.Evict {
		f.Add((&wire.Header{Kind: kind + 1, Window: windowID, Offset: 56, A: 8}).Append(nil))
	}
	f.Add(append((&wire.Header{Kind: wire.Put, Window: windowID, Offset: 60}).Append(nil), "too long"...))
	w := newTarget(f)
	w.mode().Swap(anyAccess)
	o := w.origin(1, "")
	beyond := string(w.own.Bytes[windowSize:])
	f.Fuzz(func(t *testing.T, frame []byte) {
		_ = o.channel.Deliver(frame) // an error would only break the link
		o.hears()
		assert.Equal(t, beyond, string(w.own.Bytes[windowSize:]))
	})
}
