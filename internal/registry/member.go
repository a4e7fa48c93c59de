package registry

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/notice"
)

// The notices between members. A body is one message.
const (
	asked    = notice.FirstKind + iota // a request; Number is its sequence number at the sender
	answered                           // its answer
	moved                              // the sender is closing; any holder is a later rank
	missing                            // the sender is open and is not the holder, so the registry is lost

	handoverEntry // a name or a counter; Number is its publisher's rank
	handoverMark  // Number is the last request served for the rank in the body's Number
	handoverEnd   // ends a handover
	accepted      // the sender is now the holder
	declined      // the sender is closing too
	watch         // only connects: the holder to its successor, or to a publisher, so that it learns when that one ends
)

// A member is one rank's part in a registry that lives in its job. Members exchange notices, so a job that does not use
// the registry opens and sends nothing.
//
// Rank 0 is the first holder. A holder that closes hands the contents over to the first later rank that is open, and
// only then sends "moved". So a client tries the ranks in order, and the first open one either holds the registry or
// proves that it is lost.
type member struct {
	channel *notice.PrivateChannel
	self    int
	answer  func(Message)

	mu      sync.Mutex
	gone    map[int]core.Fate // one that is OutOfReach counts only if it is Vanished, or during a handover
	closing bool

	asking  int // the rank that requests go to
	sent    uint64
	pending map[requestID]request

	holder   *holder
	incoming map[int]*holder // unfinished handovers, by sender
	replies  map[int]bool    // whether each rank accepted this member's handover
	wake     chan struct{}
}

type request struct {
	number uint64
	Message
}

func newMember(channel *notice.PrivateChannel, self int) *member {
	m := &member{
		channel: channel, self: self, answer: func(Message) {},
		gone: map[int]core.Fate{}, pending: map[requestID]request{},
		incoming: map[int]*holder{}, replies: map[int]bool{}, wake: make(chan struct{}, 1),
	}
	channel.Open(m.handleNotice)
	return m
}

func (m *member) notify(rank int, kind uint8, number uint64, body Message) {
	n := notice.Notice{Kind: kind, Number: number}
	if body.Kind != 0 {
		n.Body = body.appendTo(nil)
	}
	m.channel.Send(rank, n)
}

func (m *member) Send(r Message) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sent++
	if r.Kind == leave {
		maps.DeleteFunc(m.pending, func(t requestID, p request) bool { return t.owner == r.Owner && !p.Kind.changes() })
	}
	m.pending[r.requestID()] = request{m.sent, r}
	if r.Kind == cancel {
		delete(m.pending, r.requestID())
	}
	m.notify(m.asking, asked, m.sent, r)
}

// askNextRank resends every unanswered request, in order, to the next rank that may hold the registry.
func (m *member) askNextRank() {
	for m.asking < m.self {
		m.asking++
		if !m.hasLeft(m.asking) {
			break
		}
	}
	m.askAgain()
}

func (m *member) askAgain() {
	for _, r := range slices.SortedFunc(maps.Values(m.pending), func(a, b request) int { return cmp.Compare(a.number, b.number) }) {
		m.notify(m.asking, asked, r.number, r.Message)
	}
}

// hasLeft reports whether a rank has closed or failed, or probably has.
func (m *member) hasLeft(rank int) bool { return m.gone[rank] >= core.Vanished }

func (m *member) lose(kind Kind, why string) {
	clear(m.pending)
	m.answer(Message{Kind: kind, Value: why})
}

// giveUp follows the word of an open rank that it is not the holder. One that has only vanished may be, so the next request
// tries that afresh.
func (m *member) giveUp() {
	first := m.asking
	for rank, fate := range m.gone {
		if fate == core.Vanished && rank < m.asking {
			first = min(first, rank)
			delete(m.gone, rank)
		}
	}
	if first == m.asking {
		m.lose(lost, "the job's registry is lost: the rank that held it died, or rank 0 closed before its first use")
		return
	}
	m.asking = first
	m.lose(unreachable, fmt.Sprintf("rank %d, which may hold the job's registry, seems to have left", first))
}

// changed handles a change in a rank's fate.
func (m *member) changed(name core.Name, fate core.Fate) {
	rank, inJob := m.channel.Group.Rank(name)
	if !inJob {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.channel.Changed(rank, fate)
	passedOver := m.gone[rank] == core.Vanished && rank < m.asking
	m.gone[rank] = fate
	signal(m.wake)
	switch {
	case passedOver && fate == core.Present:
		m.asking = rank
		m.askAgain()
	case !m.hasLeft(rank):
		if fate != core.Present && rank == m.asking && len(m.pending) > 0 {
			m.lose(unreachable, fmt.Sprintf("rank %d, which may hold the job's registry", rank))
		}
	case rank == m.self:
		m.lose(lost, "this rank has been declared failed")
	default:
		delete(m.incoming, rank)
		if m.holder != nil && !m.closing {
			m.holder.drop(rank)
		}
		if rank == m.asking {
			m.askNextRank()
		}
	}
}

// handleNotice ignores a notice that is damaged or out of turn.
func (m *member) handleNotice(source int, n notice.Notice) {
	body, err := readMessage(bytes.NewReader(n.Body))
	if err != nil && len(n.Body) > 0 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	switch n.Kind {
	case asked:
		m.serve(source, request{n.Number, body})
	case answered:
		if _, waiting := m.pending[body.requestID()]; waiting {
			delete(m.pending, body.requestID())
			m.answer(body)
		}
	case moved:
		if source == m.asking && source != m.self {
			m.askNextRank()
		}
	case missing:
		if source == m.asking {
			m.giveUp()
		}
	case handoverEntry, handoverMark, handoverEnd:
		m.receiveHandover(source, n, body)
	case accepted, declined:
		m.replies[source] = n.Kind == accepted
		signal(m.wake)
	}
}
