package registry

import (
	"bytes"
	"encoding/binary"
	"maps"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func requireNoTrace(t *testing.T, s *store) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	require.Empty(t, s.names)
	require.Empty(t, s.queues)
	require.Empty(t, s.owners)
	require.Zero(t, s.waits)
	total := 0
	for key := range s.counters {
		total += cost(key, "")
	}
	require.Equal(t, total, s.total)
}

func TestLimits(t *testing.T) {
	var last Message
	s := newStore(func(m Message) { last = m })
	ask := func(m Message) Kind {
		last, m.Owner = Message{}, 1
		s.Send(m)
		return last.Kind
	}
	value, fitted := strings.Repeat("v", MaxValue), 0
	for ask(Message{Kind: publish, Key: strconv.Itoa(fitted), Value: value}) == done {
		fitted++
	}
	assert.Equal(t, whyFull, last.Value)
	assert.Equal(t, 1021, fitted)
	counter := 0
	for ask(Message{Kind: Add, Key: strconv.Itoa(counter), Number: 1}) == done {
		counter++
	}
	assert.Len(t, s.counters, counter)
	assert.LessOrEqual(t, s.total, maxTotal)
	assert.Equal(t, done, ask(Message{Kind: Add, Key: "0", Number: 1}), "a counter that exists needs no room")

	s.maxWaits = 10
	for id := range uint64(s.maxWaits) {
		ask(Message{Kind: lookup, ID: id, Key: "awaited"})
	}
	assert.Equal(t, refused, ask(Message{Kind: await, ID: 10, Key: "0", Number: 9}))
	assert.Equal(t, done, ask(Message{Kind: unpublish, Key: "0"}))
	assert.Equal(t, done, ask(Message{Kind: publish, Key: "awaited"}), "waits never keep out what ends them")
	assert.Zero(t, s.waits)
	ask(Message{Kind: leave})
	requireNoTrace(t, s)
}

// The model looks at every wait after every request.
func TestWaitsEndExactlyWhenDue(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	waiting, counters, publishers := map[requestID]Message{}, map[string]int64{}, map[string]uint64{}
	var woken []requestID
	s := newStore(func(m Message) {
		if _, waited := waiting[m.requestID()]; waited {
			woken = append(woken, m.requestID())
		}
	})
	kinds := []Kind{publish, unpublish, unpublish, Add, Add, lookup, await, await, cancel, leave}
	for id := range uint64(5000) {
		m := Message{
			Kind: kinds[random.IntN(len(kinds))], Owner: 1 + random.Uint64N(3), ID: id,
			Key: strconv.Itoa(random.IntN(3)), Number: random.Int64N(7) - 3,
		}
		switch {
		case m.Kind == publish && publishers[m.Key] == 0:
			publishers[m.Key] = m.Owner
		case m.Kind == unpublish && publishers[m.Key] == m.Owner:
			delete(publishers, m.Key)
		case m.Kind == Add:
			counters[m.Key] += m.Number
		case m.Kind == lookup || m.Kind == await:
			m.Number += counters[m.Key]
			waiting[m.requestID()] = m
		case m.Kind == cancel:
			m.ID -= random.Uint64N(9)
			delete(waiting, m.requestID())
		case m.Kind == leave:
			maps.DeleteFunc(waiting, func(t requestID, _ Message) bool { return t.owner == m.Owner })
			maps.DeleteFunc(publishers, func(_ string, owner uint64) bool { return owner == m.Owner })
		}
		woken = nil
		s.Send(m)
		var due []requestID
		for t, w := range waiting {
			if w.Kind == lookup && publishers[w.Key] != 0 || w.Kind == await && counters[w.Key] >= w.Number {
				due = append(due, t)
				delete(waiting, t)
			}
		}
		require.ElementsMatch(t, due, woken)
		require.Equal(t, len(waiting), s.waits)
	}
}

// FuzzMessages gives a store whatever can be read as messages.
func FuzzMessages(f *testing.F) {
	var all []byte
	for kind := publish; kind <= unreachable; kind++ {
		all = Message{Kind: kind, Owner: 7, ID: uint64(kind), Number: -3, Key: "key", Value: "value"}.appendTo(all)
	}
	f.Add(all)
	f.Add(bytes.Repeat([]byte{1}, binary.Size(header{})))
	f.Fuzz(func(t *testing.T, input []byte) {
		h := NewStore()
		b, r, again := h.Branch(func(Message) {}), bytes.NewReader(input), []byte{}
		for m, err := readMessage(r); err == nil; m, err = readMessage(r) {
			again = m.appendTo(again)
			b.Send(m)
		}
		require.True(t, bytes.HasPrefix(input, again))
		b.Close()
		require.Empty(t, h.routes)
		requireNoTrace(t, h.up.(*store))
	})
}
