package btl_test

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley"
	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/ring"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/volleytest"
)

// A ringEnd is a transport with one link, made from public packages alone. Its two ends share Go's heap.
type ringEnd struct {
	rings btl.Rings
	flags btl.RingFlags
	tail  atomic.Uint64
	host  btl.Host
	other *ringEnd
	sink  btl.Sink

	attach *sync.Once
	calls  atomic.Int64 // of Send
}

func newRingPair(t *testing.T) (ends [2]*ringEnd) {
	const size = 64 << 10
	memory, err := unix.Mmap(-1, 0, 2*size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	require.NoError(t, err)
	t.Cleanup(func() { unix.Munmap(memory) })
	ends, once := [2]*ringEnd{{}, {}}, new(sync.Once)
	for i, e := range ends {
		e.other, e.attach = ends[1-i], once
		e.rings = btl.Rings{
			In: ring.NewReader(memory[i*size:][:size], &e.tail, 0), Out: ring.NewWriter(memory[(1-i)*size:][:size], &e.other.tail, 0),
			Peer: &e.other.flags, Link: e,
		}
	}
	return ends
}

func (*ringEnd) Info() btl.Info      { return btl.Info{Name: "rings", Exclusivity: btl.ExclusivityShm + 1} }
func (*ringEnd) Close() error        { return nil }
func (*ringEnd) Limits() btl.Limits  { return btl.Limits{MaxFrame: 4096, Eager: 2048} }
func (*ringEnd) Shares([]byte) bool  { return false }
func (e *ringEnd) Rings() *btl.Rings { return &e.rings }
func (e *ringEnd) RingDoorbell()     { e.other.host.Wake() }
func (e *ringEnd) ReturnedRoom()     { e.rings.Notify() }
func (e *ringEnd) Abort()            { e.Shutdown() }

func (e *ringEnd) Open(host btl.Host) ([]byte, error) {
	e.host = host
	return nil, nil
}

func (e *ringEnd) Connect(context.Context, btl.Name, []byte) (err error) {
	e.attach.Do(func() {
		for _, end := range []*ringEnd{e, e.other} {
			end.host.Do(func() { end.sink, err = end.host.Attach(end.other.host.Self, end) })
		}
	})
	return err
}

func (e *ringEnd) Send(header, payload []byte) bool {
	e.calls.Add(1)
	defer e.rings.Notify()
	e.rings.Reclaim()
	return e.rings.Writable() && e.rings.Out.Write(ring.Frame, header, payload)
}

func (e *ringEnd) Shutdown() {
	e.flags.Stopped.Store(1)
	e.host.Wake()
	e.RingDoorbell()
}

func (e *ringEnd) stopped() bool { return e.flags.Stopped.Load()|e.other.flags.Stopped.Load() != 0 }

func (e *ringEnd) Arm() bool {
	e.flags.Idle.Swap(1)
	return e.sink == nil || e.rings.Ending || !e.rings.In.Ready() && !e.stopped()
}

func (e *ringEnd) Poll(bool) (work int) {
	if e.sink == nil || e.rings.Ending {
		return 0
	}
	e.flags.Idle.Swap(0)
	stopped := e.stopped()
	work = e.sink.(btl.RingSink).DeliverBatch(&e.rings, 32)
	for kind, frame, err := e.rings.In.Peek(); kind != 0; kind, frame, err = e.rings.In.Peek() {
		if err := cmp.Or(err, e.sink.Deliver(frame)); err != nil {
			panic(err)
		}
		if e.rings.In.Release() {
			e.ReturnedRoom()
		}
		work++
	}
	if stopped {
		e.rings.Reclaim()
		e.rings.Ending = true
		e.sink.Ended(nil)
		work++
	}
	return work
}

func TestShortMessagesBypassAnOutsideRingLink(t *testing.T) {
	const messages = 1000
	ends, made := newRingPair(t), atomic.Int32{}
	volleytest.Run(t, 2, func(ctx context.Context, p *volley.Process) error {
		world, got := p.World(), make([]byte, 8)
		peer := 1 - world.Rank()
		for i := range messages {
			want := fmt.Appendf(nil, "%8d", i)
			if _, err := world.Sendrecv(ctx, peer, 0, want, peer, 0, got); err != nil {
				return err
			}
			assert.Equal(t, want, got)
		}
		info, err := world.Peer(peer)
		assert.Equal(t, []string{"rings"}, info.Transports)
		return err
	}, volley.WithBTL(func() btl.Transport { return ends[made.Add(1)-1] }))
	assert.Less(t, ends[0].calls.Load()+ends[1].calls.Load(), int64(messages/10), "only the first messages need Send")
}

func TestAShortSendNeedsOnlyItsPeersLock(t *testing.T) {
	ends, made := newRingPair(t), atomic.Int32{}
	ctx := testenv.Watchdog(t)
	ranks := volleytest.New(t, 2, volley.WithBTL(func() btl.Transport { return ends[made.Add(1)-1] }))
	sender, receiver := ranks.Process(0).World(), ranks.Process(1).World()
	require.NoError(t, sender.Warm(ctx, 1))
	require.NoError(t, sender.Send(ctx, 1, 0, nil))
	for _, end := range ends {
		if end.host.Self.Rank != 0 {
			continue
		}
		end.host.Do(func() {
			require.NoError(t, sender.Send(ctx, 1, 1, nil))
			sent, err := sender.TrySend(1, 2, nil)
			require.NoError(t, err)
			require.True(t, sent)
			_, err = sender.Isend(1, 3, nil).Wait(ctx)
			require.NoError(t, err)
		})
	}
	for tag := range 4 {
		status, err := receiver.Recv(ctx, 0, volley.AnyTag, nil)
		require.NoError(t, err)
		assert.Equal(t, tag, status.Tag)
	}
}
