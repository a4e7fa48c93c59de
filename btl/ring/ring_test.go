package ring

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/sys/race"
	"github.com/volley/volley/internal/testing/testenv"
)

func newPair(position uint64) (*Writer, *Reader) {
	data := unsafe.Slice((*byte)(unsafe.Pointer(&make([]uint64, MinSize/wordSize)[0])), MinSize)
	tail := new(atomic.Uint64)
	tail.Store(position)
	w, r := NewWriter(data, tail, position), NewReader(data, tail, position)
	return &w, &r
}

// forgery returns a record for the writer's next position, every line of which starts with the
// word that a reader will expect there one lap later.
func forgery(buf []byte, w *Writer, random *rand.Rand) []byte {
	buf = buf[:random.IntN(len(buf)+1)]
	position := w.head
	if toEnd := w.mask + 1 - position&w.mask; span(len(buf)) > toEnd {
		position += toEnd
	}
	for i := range buf {
		buf[i] = byte(position>>6) + byte(i)
	}
	for at := lineSize - wordSize; at+wordSize <= len(buf); at += lineSize {
		nextLap := position + wordSize + uint64(at) + w.mask + 1
		binary.NativeEndian.PutUint64(buf[at:], stamp(nextLap)<<32|1<<lengthBits|8)
	}
	return buf
}

func writeLine(w *Writer, kind Kind, record []byte) bool {
	line := w.NextLine()
	if line == nil || len(record) > LineRoom {
		return false
	}
	w.PublishLine(kind, copy(line[:], record))
	w.FinishLine()
	return true
}

// The starts lie just below where the stamp and the position wrap.
var starts = map[string]uint64{"zero": 0, "stamp wraps": 1<<37 - 1<<16, "position wraps": math.MaxUint64 - 1<<16 + 1}

func TestOldPayloadNeverPassesForARecord(t *testing.T) {
	for name, start := range starts {
		t.Run(name, func(t *testing.T) {
			w, r := newPair(start)
			random, buf := rand.New(rand.NewPCG(1, 2)), make([]byte, MaxRecord(MinSize))
			for range 20_000 {
				record := forgery(buf, w, random)
				split := random.IntN(len(record) + 1)
				require.True(t, split%2 == 0 && writeLine(w, 7, record) || w.Write(7, record[:split], record[split:]), "an empty ring has room")
				require.Nil(t, r.PeekLine(6), "of another kind")
				if got := r.PeekLine(7); got != nil || len(record) <= LineRoom {
					require.True(t, got != nil && bytes.Equal(record, got))
				}
				kind, got, err := r.Peek()
				require.NoError(t, err)
				require.True(t, kind == 7 && bytes.Equal(record, got))
				r.Release()
				require.False(t, r.Ready())
			}
		})
	}
}

func TestConcurrentRecordsArriveWholeAndInOrder(t *testing.T) {
	records := 1_000_000
	if testing.Short() || race.Enabled {
		records = 50_000
	}
	ctx := testenv.Watchdog(t)
	w, r := newPair(starts["position wraps"])
	go func() {
		random, buf := rand.New(rand.NewPCG(3, 4)), make([]byte, 200)
		for range records {
			for record := forgery(buf, w, random); !writeLine(w, 1, record) && !w.Write(1, nil, record) && ctx.Err() == nil; {
				runtime.Gosched()
			}
		}
	}()
	// A second writer, whose ring is always empty, tells what the first one wrote.
	model, sink := newPair(starts["position wraps"])
	random, buf := rand.New(rand.NewPCG(3, 4)), make([]byte, 200)
	for i := range records {
		want := forgery(buf, model, random)
		model.Write(1, nil, want)
		_, _, _ = sink.Peek()
		sink.Release()
		kind, got, err := r.Peek()
		for ; kind == 0 && err == nil && ctx.Err() == nil; kind, got, err = r.Peek() {
			runtime.Gosched()
		}
		if kind != 1 || !bytes.Equal(want, got) {
			require.Failf(t, "wrong record", "record %d: kind %d, error %v\nwant %x\n got %x", i, kind, err, want, got)
		}
		r.Release()
	}
}

func TestFullRingRefusesUntilSpaceReturns(t *testing.T) {
	w, r := newPair(0)
	written := 0
	for w.Write(1, nil, nil) {
		written++
	}
	assert.Equal(t, MinSize/lineSize, written)
	assert.Nil(t, w.NextLine())
	for returned := false; !returned; returned = r.Release() {
		assert.False(t, w.Write(1, nil, nil), "space returns in batches")
		_, _, err := r.Peek()
		require.NoError(t, err)
	}
	assert.True(t, w.Write(1, nil, make([]byte, MaxRecord(MinSize))))
}

func TestTakesKeepsItsWord(t *testing.T) {
	w, r := newPair(starts["position wraps"])
	random, taken := rand.New(rand.NewPCG(5, 6)), 0
	for range 5000 {
		records, length := 1+random.IntN(6), random.IntN(MinSize/2)
		if w.Takes(records, length) {
			for range records {
				require.True(t, w.Write(1, nil, make([]byte, length-random.IntN(length/4+1))))
			}
			taken++
		}
		for left := random.IntN(4); left > 0 && r.Ready(); left-- {
			_, _, _ = r.Peek()
			r.Release()
		}
	}
	assert.Greater(t, taken, 500)
}

func FuzzReader(f *testing.F) {
	f.Add(uint32(1<<lengthBits|8), uint8(0))
	f.Add(uint32(1<<lengthBits|1<<20), uint8(3))
	f.Add(uint32(56), uint8(31))
	f.Add(uint32(0), uint8(1))
	f.Fuzz(func(t *testing.T, kindAndLength uint32, line uint8) {
		start := uint64(line) * lineSize
		w, r := newPair(start)
		w.word(start).Store(stamp(start)<<32 | uint64(kindAndLength))
		quick := r.PeekLine(1)
		kind, record, err := r.Peek()
		assert.Equal(t, err == nil && kind == 1 && len(record) <= LineRoom, quick != nil)
		if quick != nil {
			assert.Equal(t, record, quick)
		}
		if err == nil && kind != 0 {
			assert.LessOrEqual(t, len(record), MaxRecord(MinSize))
			assert.LessOrEqual(t, int(start%MinSize)+wordSize+len(record), MinSize)
		} else {
			assert.Empty(t, record)
		}
	})
}

func TestAppendPublishesUntilTheRingIsFull(t *testing.T) {
	w, r := newPair(0)
	for lap := range 3 {
		count := 0
		for w.Append(7, []byte{byte(lap)}, bytes.Repeat([]byte{byte(count)}, 150)) {
			count++
		}
		require.Positive(t, count)
		for n := range count {
			require.Nil(t, r.PeekKind(6), "of another kind")
			require.Equal(t, append([]byte{byte(lap)}, bytes.Repeat([]byte{byte(n)}, 150)...), r.PeekKind(7))
			r.Release()
		}
		require.False(t, r.Ready())
	}
}

func TestARingIsPopulatedOnceWhenItOutgrowsItsFirstPage(t *testing.T) {
	const page, size = 4096, 4 * 4096
	data, tail := unsafe.Slice((*byte)(unsafe.Pointer(&make([]uint64, size/wordSize)[0])), size), new(atomic.Uint64)
	w, r := NewWriter(data, tail, 0), NewReader(data, tail, 0)
	var calls []int // how many lines had been written at each
	lines := 0
	w.PopulateLater(func(got []byte) {
		assert.Len(t, got, size)
		calls = append(calls, lines)
	})
	for ; lines < 3*size/lineSize; lines++ {
		record := []byte{byte(lines)}
		require.True(t, writeLine(&w, 7, record) || w.Write(7, record, nil))
		require.Equal(t, record, r.PeekKind(7))
		r.Release()
	}
	assert.Equal(t, []int{page/lineSize - 1}, calls)
}
