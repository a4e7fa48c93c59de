package shm

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/ring"
	"github.com/volley/volley/internal/sys"
)

func smallSegment(t *testing.T) (memory segment, bytesInUse func() int64) {
	memory, fd, err := newSegment(foreignRingSize)
	require.NoError(t, err)
	t.Cleanup(func() {
		sys.Unmap(memory)
		sys.Close(fd)
	})
	return memory, func() int64 {
		var stat unix.Stat_t
		require.NoError(t, unix.Fstat(fd, &stat))
		return stat.Blocks * 512
	}
}

// A completingSink takes each frame of 1 for the end of an operation.
type completingSink struct {
	btl.Sink // only Deliver is called
	rings    *btl.Rings
}

func (s completingSink) Deliver(frame []byte) error {
	s.rings.Completed = s.rings.Completed || frame[0] == 1
	return nil
}

func TestAPollStopsAtACompletion(t *testing.T) {
	memory, _ := smallSegment(t)
	from, to := &link{transport: new(transport), dialed: true}, &link{transport: new(transport)}
	from.use(memory)
	to.use(memory)
	to.sink = completingSink{rings: to.Rings()}
	for _, frame := range []byte{0, 0, 1, 1, 0, 0} {
		require.True(t, from.Out.Write(ring.Frame, []byte{frame}, nil))
	}
	for _, count := range []int{3, 1, 2, 0} {
		assert.Equal(t, count, to.receive(framesPerPoll))
	}
}

// Nothing bounds the number of a server's clients.
func TestAForeignLinkTakesOnePageUntilItIsUsed(t *testing.T) {
	memory, bytesInUse := smallSegment(t)
	before := bytesInUse()
	l := &link{transport: &transport{host: btl.Host{Peers: 1}}, foreign: true}
	l.use(memory)
	assert.LessOrEqual(t, bytesInUse()-before, int64(os.Getpagesize()))
}
