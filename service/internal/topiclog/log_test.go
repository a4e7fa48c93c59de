package topiclog

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/testenv"
)

func newTestLog(t testing.TB, size int) (*Log, *Writer) {
	l, err := New(size, true)
	require.NoError(t, err)
	t.Cleanup(func() { l.Close() })
	w := new(Writer)
	w.Use(l)
	return l, w
}

// write does nothing unless the message is within the limit.
func write(w *Writer, message []byte, limit uint64) (written bool) {
	if w.Needs(len(message)) > limit {
		return false
	}
	if !w.Fits(len(message)) {
		w.Claim(len(message), limit)
	}
	copy(w.Place(len(message)), message)
	w.Commit(len(message))
	return true
}

// These bytes must never change, or two releases cannot talk to each other.
func TestServiceProtocolVersion1(t *testing.T) {
	l, w := newTestLog(t, 4097)
	require.Len(t, l.memory, 4096+4104+1032)
	for _, length := range []int{1, 0, 1024, 1024, 1024, 1024, 2} { // the sixth goes on in the slack
		write(w, bytes.Repeat([]byte{0xab}, length), Never)
	}
	l.SetReaders(3)
	l.Moved().Swap(1)
	for at, want := range map[int]string{
		0:           "4011000000000000 0500000000000000",
		128:         "3810000000000000",
		256:         "01000000 03000000",
		4096:        "02000000 00000000 ab00000000000000 01000000 01000000 01040000 02000000 abab",
		4096 + 48:   "03000000 06000000 abababababababab 0000000000000000",
		4096 + 3120: "01040000 05000000 abab",
		4096 + 4144: "abababababababab 0000",
	} {
		want = strings.ReplaceAll(want, " ", "")
		assert.Equal(t, want, hex.EncodeToString(l.memory[at:][:len(want)/2]), at)
	}

	page := make(CursorPage, cursorSize)
	c := page.Cursor()
	c.Position.Swap(1)
	c.Count.Swap(2)
	c.WakeAt.Swap(Never)
	c.Released.Swap(3)
	c.Asleep.Swap(4)
	c.Watched.Swap(5)
	assert.Equal(t, "01000000000000000200000000000000ffffffffffffffff 0300000000000000 0400000005000000", fmt.Sprintf("%x %x %x", page[:24], page[128:136], page[256:264]))
	assert.Equal(t, []int{4096, 1 << 30, 4096}, []int{MinSize, MaxSize, cursorSize})
}

// A model has all that was written to a log.
type model struct {
	*testing.T
	random   *rand.Rand
	log      *Log
	writer   *Writer
	first    uint64 // the count of the first message
	messages [][]byte
	marks    []Mark // before each, and after the last
}

// newMessage returns one whose words pass for those of the records that will lie there.
func (m *model) newMessage() []byte {
	longest := Longest(m.log.Size)
	message := make([]byte, []int{m.random.IntN(20), m.random.IntN(200), m.random.IntN(longest + 1), longest}[m.random.IntN(4)])
	for i := range message {
		message[i] = byte(m.random.Uint32())
	}
	for i := 0; i+8 <= len(message); i += 16 {
		binary.LittleEndian.PutUint64(message[i:], (m.writer.Count+m.random.Uint64N(12))<<32|m.random.Uint64N(64))
	}
	return message
}

func (m *model) write(limit uint64) {
	if message := m.newMessage(); write(m.writer, message, limit) {
		m.messages, m.marks = append(m.messages, message), append(m.marks, m.writer.Mark)
	} else {
		require.Greater(m, m.writer.Position+Span(len(message)), limit-wordSize, "the log takes all that fits")
	}
}

// check has a reader start at the i-th mark, unless the log says that it is too late.
func (m *model) check(i int) {
	at, head := m.marks[i], m.writer.Mark
	intact := m.log.Intact(at.Position)
	require.Equal(m, intact, m.log.Has(at, head))
	require.False(m, m.log.Has(Mark{at.Position, at.Count + 1<<32}, head))
	if !intact {
		require.Greater(m, head.Position-at.Position, m.log.Capacity/2, "it is given up no sooner than it must be")
		return
	}
	run := m.log.Reader(at)
	most := m.random.IntN(m.log.Size)
	run.SkipRun(most)
	records := int(run.Count - at.Count)
	require.Equal(m, m.marks[i+records], run.Mark)
	require.Equal(m, at == head, records == 0)
	if records == 0 {
		return
	}
	length := int(run.Position - at.Position)
	require.True(m, length <= most || records == 1)
	copied := ReadRun(at, bytes.Clone(m.log.Records(at.Position, length)))
	for _, want := range m.messages[i : i+records] {
		got, found := copied.Next()
		require.True(m, found && bytes.Equal(want, got))
	}
	require.False(m, copied.HasNext())
}

func TestALogWrapsAtEverySizeAndOffset(t *testing.T) {
	for seed := range uint64(60) {
		m := &model{T: t, random: rand.New(rand.NewPCG(seed, 5))}
		m.log, m.writer = newTestLog(t, MinSize+m.random.IntN(1<<m.random.IntN(15)))
		write(m.writer, nil, Never)
		m.writer.Count = []uint64{1, 1<<32 - 300, 1<<63 - 300}[seed%3] // counts wrap too
		m.writer.Claim(0, Never)
		m.first, m.marks = m.writer.Count, []Mark{m.writer.Mark}
		reliable, held, heldAt := m.log.Reader(m.writer.Mark), []byte(nil), m.writer.Position
		for step := range 1500 {
			if m.random.IntN(2) == 0 || step/100%2 == 0 {
				m.write(heldAt + m.log.Capacity)
			}
			if held != nil {
				require.True(t, bytes.Equal(m.messages[reliable.Count-m.first-1], held), "seed %d: a held message has changed", seed)
			}
			if m.random.IntN(2) == 0 {
				var found bool
				heldAt = reliable.Position
				held, found = reliable.Next()
				require.Equal(t, heldAt < m.writer.Position, found, seed)
				require.True(t, found || reliable.Waiting(), seed)
			}
			if last, head, ok := m.log.Newest(); len(m.messages) > 0 {
				require.True(t, ok)
				require.True(t, slices.Equal(m.marks[len(m.marks)-2:], []Mark{last, head}), seed)
			}
			m.check(max(len(m.marks)-1-m.random.IntN(20), 0))
		}
		require.Greater(t, m.writer.Position, 20*m.log.Capacity)
	}
}

func TestAnEmptyLogHasNoNewest(t *testing.T) {
	l, _ := newTestLog(t, MinSize)
	last, head, ok := l.Newest()
	assert.Equal(t, []any{Mark{}, Mark{}, true}, []any{last, head, ok})
	assert.True(t, l.Has(Mark{}, head))
	assert.False(t, l.Has(Mark{Position: 8}, head))
}

func TestAReaderThatIsOvertakenWhileItCopiesKnows(t *testing.T) {
	l, w := newTestLog(t, MinSize)
	var done atomic.Bool
	testenv.Together(2, func(side int) error {
		if side == 0 {
			for !done.Load() {
				write(w, bytes.Repeat([]byte{byte(w.Count)}, 1+int(w.Count*37%1024)), Never)
			}
			return nil
		}
		defer done.Store(true)
		copied := make([]byte, 1024)
		for whole, torn := 0, 0; whole < 2000 || torn < 20; {
			last, _, ok := l.Newest()
			r := l.Reader(last)
			message, found := r.Next()
			half := copy(copied, message[:len(message)/2])
			if whole%100 == 99 {
				for !done.Load() && l.Intact(last.Position) {
					runtime.Gosched()
				}
				whole++
			}
			copy(copied[half:], message[half:])
			switch {
			case !ok || !found:
			case !l.Intact(last.Position):
				torn++
			case !assert.Equal(t, 1+int(last.Count*37%1024), bytes.Count(copied[:len(message)], []byte{byte(last.Count)})):
				return nil
			default:
				whole++
			}
		}
		return nil
	})
}

func TestAWriterMovesToACloneThatWasBegunEarlier(t *testing.T) {
	m := &model{T: t, random: rand.New(rand.NewPCG(1, 5)), marks: []Mark{{}}}
	m.log, m.writer = newTestLog(t, MinSize)
	for range 300 {
		old, since := m.log, m.writer.Position
		clone, err := old.Clone()
		require.NoError(t, err)
		t.Cleanup(clone.Close)
		for range m.random.IntN(20) {
			m.write(since + old.Capacity)
		}
		m.writer.Move(old, clone, since)
		old.Abandon()
		m.log = clone
		require.Zero(t, clone.Moved().Load())
		for i := max(len(m.marks)-30, 0); i < len(m.marks); i++ {
			m.check(i)
		}
		next := clone.Reader(m.writer.Mark)
		require.True(t, next.Waiting())
	}
}

func FuzzReadingRubbish(f *testing.F) {
	l, w := newTestLog(f, MinSize)
	for length := range 100 {
		write(w, make([]byte, length), Never)
	}
	f.Add(bytes.Clone(l.memory[:264]), bytes.Clone(l.data[:2000]), w.Position-112, w.Count-1)
	f.Add([]byte{}, []byte{1, 4, 0, 0, 0, 0, 0, 0}, uint64(MinSize-8), uint64(0))
	f.Fuzz(func(t *testing.T, head, records []byte, position, count uint64) {
		clear(l.memory)
		copy(l.memory[:headerSize], head)
		copy(l.data[position%l.Capacity&^7:], records)
		at := Mark{position, count}
		last, newest, _ := l.Newest()
		l.Has(at, newest)
		run := l.Reader(at)
		run.SkipRun(MinSize)
		l.Records(position, int(run.Position-position))
		staysWithin := func(r Reader, size int) {
			for range 1000 {
				offset := r.offset
				if message, found := r.Next(); found {
					require.LessOrEqual(t, offset+Span(len(message)), uint64(size))
				}
			}
		}
		staysWithin(l.Reader(at), len(l.data))
		staysWithin(l.Reader(last), len(l.data))
		if aligned := len(records) &^ 7; aligned > 0 {
			staysWithin(ReadRun(at, append(make([]byte, 0, aligned+16), records[:aligned]...)), aligned)
		}
	})
}
