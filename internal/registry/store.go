package registry

import (
	"fmt"
	"math"
	"math/big"
	"sync"
)

var (
	whyFull         = fmt.Sprintf("the registry is full: it holds %d MiB", maxTotal>>20)
	whyTooManyWaits = fmt.Sprintf("%d lookups and awaits are waiting already, which is the limit", maxWaits)
)

// A store is the registry itself. It is an [Uplink] with no I/O and no clock.
type store struct {
	answer   func(Message)
	maxWaits int

	mu       sync.Mutex
	names    map[string]name
	counters map[string]int64 // without those at 0
	queues   map[waitKey]*queue
	owners   map[uint64]*holdings
	total    int
	waits    int
}

type name struct {
	value string
	owner uint64
}

// A waitKey names what is waited for: a name or a counter.
type waitKey struct {
	kind Kind
	key  string
}

type queue struct {
	levels map[requestID]int64
	lowest int64 // at most the lowest level, so that most changes to a counter need not scan the levels
}

// holdings are an owner's names and waits, which are removed when it leaves.
type holdings struct {
	names map[string]bool
	waits map[uint64]waitKey
}

func newStore(answer func(Message)) *store {
	return &store{
		answer: answer, maxWaits: maxWaits, names: map[string]name{}, counters: map[string]int64{},
		queues: map[waitKey]*queue{}, owners: map[uint64]*holdings{},
	}
}

// NewStore returns a hub with an empty registry of its own.
func NewStore() *Hub { return NewHub(func(answer func(Message)) Uplink { return newStore(answer) }) }

func (s *store) Close() error { return nil }

func (s *store) Send(m Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var refusal string
	switch m.Kind {
	case publish:
		refusal = s.publish(m)
	case unpublish:
		refusal = s.unpublish(m)
	case Add, Subtract, Multiply, Divide:
		refusal = s.arith(m)
	case lookup, await:
		refusal = s.wait(m)
	case cancel:
		s.endWait(m.requestID())
	case leave:
		s.leave(m)
	}
	if refusal != "" {
		s.answer(m.requestID().answer(refused, 0, refusal))
	}
}

func (s *store) holdingsOf(owner uint64) *holdings {
	if s.owners[owner] == nil {
		s.owners[owner] = &holdings{names: map[string]bool{}, waits: map[uint64]waitKey{}}
	}
	return s.owners[owner]
}

func cost(key, value string) int { return entryCost + len(key) + len(value) }

func (s *store) publish(m Message) (refusal string) {
	if _, taken := s.names[m.Key]; taken {
		return "the name is published already"
	}
	if s.total+cost(m.Key, m.Value) > maxTotal {
		return whyFull
	}
	s.total += cost(m.Key, m.Value)
	s.names[m.Key], s.holdingsOf(m.Owner).names[m.Key] = name{m.Value, m.Owner}, true
	s.answer(m.requestID().answer(done, 0, ""))
	s.wake(waitKey{lookup, m.Key}, math.MaxInt64, m.Value)
	return ""
}

func (s *store) unpublish(m Message) (refusal string) {
	switch n, found := s.names[m.Key]; {
	case !found:
		return "the name is not published"
	case n.owner != m.Owner:
		return "another process published the name"
	}
	s.remove(m.Key)
	s.answer(m.requestID().answer(done, 0, ""))
	return ""
}

func (s *store) remove(key string) {
	n := s.names[key]
	s.total -= cost(key, n.value)
	delete(s.owners[n.owner].names, key)
	delete(s.names, key)
}

var operations = map[Kind]func(z, x, y *big.Int) *big.Int{
	Add: (*big.Int).Add, Subtract: (*big.Int).Sub, Multiply: (*big.Int).Mul, Divide: (*big.Int).Quo,
}

func (s *store) arith(m Message) (refusal string) {
	if m.Kind == Divide && m.Number == 0 {
		return "division by zero"
	}
	old := s.counters[m.Key]
	exact := operations[m.Kind](new(big.Int), big.NewInt(old), big.NewInt(m.Number))
	if !exact.IsInt64() {
		return fmt.Sprintf("the counter is %d, and the result %v overflows an int64", old, exact)
	}
	result := exact.Int64()
	switch {
	case old == 0 && result != 0:
		if s.total+cost(m.Key, "") > maxTotal {
			return whyFull
		}
		s.total += cost(m.Key, "")
	case old != 0 && result == 0:
		s.total -= cost(m.Key, "")
	}
	s.counters[m.Key] = result
	if result == 0 {
		delete(s.counters, m.Key)
	}
	s.answer(m.requestID().answer(done, result, ""))
	s.wake(waitKey{await, m.Key}, result, "")
	return ""
}

func (s *store) wait(m Message) (refusal string) {
	s.endWait(m.requestID()) // an ID that is used again replaces its wait
	n, published := s.names[m.Key]
	switch {
	case m.Kind == lookup && published:
		s.answer(m.requestID().answer(done, 0, n.value))
	case m.Kind == await && s.counters[m.Key] >= m.Number:
		s.answer(m.requestID().answer(done, 0, ""))
	case s.waits == s.maxWaits:
		return whyTooManyWaits
	default:
		about := waitKey{m.Kind, m.Key}
		if s.queues[about] == nil {
			s.queues[about] = &queue{levels: map[requestID]int64{}, lowest: math.MaxInt64}
		}
		q := s.queues[about]
		q.levels[m.requestID()], q.lowest = m.Number, min(q.lowest, m.Number)
		s.holdingsOf(m.Owner).waits[m.ID] = about
		s.waits++
	}
	return ""
}

func (s *store) wake(about waitKey, reached int64, value string) {
	q := s.queues[about]
	if q == nil || reached < q.lowest {
		return
	}
	q.lowest = math.MaxInt64
	for t, level := range q.levels {
		if level > reached {
			q.lowest = min(q.lowest, level)
			continue
		}
		s.endWait(t)
		s.answer(t.answer(done, 0, value))
	}
}

func (s *store) endWait(t requestID) {
	h := s.owners[t.owner]
	if h == nil {
		return
	}
	if about, waiting := h.waits[t.id]; waiting {
		s.waits--
		delete(h.waits, t.id)
		delete(s.queues[about].levels, t)
		if len(s.queues[about].levels) == 0 {
			delete(s.queues, about)
		}
	}
}

func (s *store) leave(m Message) {
	h := s.holdingsOf(m.Owner)
	for key := range h.names {
		s.remove(key)
	}
	for id := range h.waits {
		s.endWait(requestID{m.Owner, id})
	}
	delete(s.owners, m.Owner)
	s.answer(m.requestID().answer(done, 0, ""))
}

// contents returns the requests that copy this store's names and counters into an empty one.
func (s *store) contents() (requests []Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, n := range s.names {
		requests = append(requests, Message{Kind: publish, Owner: n.owner, Key: key, Value: n.value})
	}
	for key, count := range s.counters {
		requests = append(requests, Message{Kind: Add, Key: key, Number: count})
	}
	return requests
}
