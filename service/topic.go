package service

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/volley/volley/bml"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/progress"
	"github.com/volley/volley/internal/sys/cacheline"
	"github.com/volley/volley/service/internal/topiclog"
	"github.com/volley/volley/service/internal/wire"
)

// A Topic is a sequence of messages from one server to any number of subscribers. A message is written once, to a log
// that the subscribers on this host all read and none can change. Its cost to the publisher does not grow with their number.
type Topic struct {
	server  *Server
	engine  *progress.Engine
	name    string
	longest int
	tickets [Latest + 1]wire.Ticket // by policy

	// A message takes only this lock, which comes before the engine's. See publish.go.
	publishing writerLock
	writer     topiclog.Writer
	closed     atomic.Bool
	attention  atomic.Uint32 // what the relays want; see idle.go
	watched    []*subscriber // those with a mapped log whose sleep each message looks for
	fences     bool          // somebody counts on each message to look for it
	fence      cacheline.Fence
	relayed    bool   // there are relays
	trimmedAt  uint64 // a count of messages
	cadence    cadence
	reserved   uint64 // the span of the longest message that waits for room
	_          [128]byte

	// This one comes after the engine's. See room.go.
	pacing sync.Mutex
	pacers []*subscriber // changing this needs the engine's lock too
	room   uint64        // the position up to which they are known to let the publisher claim
	pinned uint64        // the same for those that no longer pace it, but may hold a message of this log; changing it needs the engine's lock too

	// The engine's lock guards the rest.
	log         *topiclog.Log // nil once it has been released; changing it needs publishing too
	allowed     []Policy
	subscribers []*subscriber
	relays      int           // among those
	changed     []*subscriber // those that tidy has yet to see
	tidying     bool          // a goroutine waits to call that
	ended       bool          // final is known
	final       topiclog.Mark
	passedOver  uint64
	counted     uint64 // messages before the last reset of the statistics
	probed      bool
	pins        []*subscriber // whose limits make pinned
	moving      bool          // see move.go
	moveErr     error         // of the last attempt, until a publisher has had it

	idle      []*subscriber // relays that have sent all there is
	idleAt    topiclog.Mark // the head when the first of those became so
	spareIdle []*subscriber
	quiet     int    // sweeps since the poller last had a message for them
	lastPoll  uint64 // that a publisher has seen

	needed  uint64 // the least room that a publisher waits for, or 0
	wanted  uint64 // the most that one has waited for since the timer last fired
	roomier signal
	timer   *time.Timer
	timing  bool
	recheck *time.Timer
}

// A Policy says what happens when a subscriber falls behind. The zero Policy is ErrInvalid.
type Policy int

const (
	// Reliable holds the publisher back. One that has done so for failure_timeout without reading is passed over,
	// and gets a GapError. A dead one is passed over at once.
	Reliable Policy = iota + 1
	// Lossy never holds the publisher back. When it has been overtaken it gets a GapError, and goes on from recent messages.
	Lossy
	// Latest never holds the publisher back, and always gets the newest message that it has not had, with no error
	// for those between. It starts with the last one published.
	Latest
)

// String returns the constant's name.
func (p Policy) String() string {
	if p.check() != nil {
		return fmt.Sprintf("Policy(%d)", int(p))
	}
	return [...]string{Reliable: "Reliable", Lossy: "Lossy", Latest: "Latest"}[p]
}

func (p Policy) check() error {
	if p < Reliable || p > Latest {
		return core.Invalidf("a policy is Reliable, Lossy or Latest, not %d", int(p))
	}
	return nil
}

// Topic makes one whose log holds size bytes, from 4 KiB to 1 GiB. A message may take up to a quarter of that. In the log it takes 8 bytes
// more, rounded up to a multiple of 8. Topic panics if name is empty, longer than 255 bytes, or taken by another topic.
func (s *Server) Topic(name string, size int) (*Topic, error) {
	t := &Topic{
		server: s, engine: s.engine, name: name, longest: topiclog.Longest(size),
		room: topiclog.Never, pinned: topiclog.Never, allowed: []Policy{Reliable, Lossy, Latest},
	}
	if size < topiclog.MinSize || size > topiclog.MaxSize {
		return nil, t.describe("topic", core.Invalidf("a log has %d to %d bytes, not %d", topiclog.MinSize, topiclog.MaxSize, size))
	}
	for _, policy := range t.allowed {
		rand.Read(t.tickets[policy][:])
	}
	log, err := topiclog.New(size, s.transports()&wire.Shm != 0)
	if err != nil {
		return nil, t.describe("topic", err)
	}
	s.engine.Lock()
	defer s.engine.Unlock()
	defer func() {
		if t.log == nil {
			log.Close()
		}
	}()
	if s.phase != serving {
		return nil, t.describe("topic", errServerClosed)
	}
	register("topic", s.topics, name, t)
	t.log, t.timer, t.recheck = log, newStoppedTimer(func() { t.engine.Do(t.lookForStalls) }), newStoppedTimer(t.engine.Wake)
	t.writer.Use(log)
	return t, nil
}

func (t *Topic) describe(op string, err error) error {
	return opError(op, fmt.Sprintf("%.64q", t.name), err)
}

// Allow limits later subscriptions to these policies, and others get ErrRefused. At first all are allowed. It panics if one is invalid.
func (t *Topic) Allow(policies ...Policy) {
	for _, p := range policies {
		if err := p.check(); err != nil {
			panic(t.describe("allow", err))
		}
	}
	t.engine.Lock()
	defer t.engine.Unlock()
	t.allowed = slices.Clone(policies)
}

// A Subscriber is a subscription as its server sees it.
type Subscriber struct {
	Host   string // its IP address, or this host's name if it came by a path
	Policy Policy
	Lag    int // in messages; one that does not map the log reports every 10 ms
}

// Subscribers describes each one now.
func (t *Topic) Subscribers() []Subscriber {
	ours, _ := os.Hostname()
	t.engine.Lock()
	defer t.engine.Unlock()
	_, head := t.newest()
	list := make([]Subscriber, len(t.subscribers))
	for i, s := range t.subscribers {
		host, _, err := net.SplitHostPort(s.conn.peer)
		if err != nil {
			host = ours
		}
		list[i] = Subscriber{host, s.policy, int(head.Count - min(s.cursor.Count.Load(), head.Count))}
	}
	return list
}

// newest returns the marks before and after the last message.
func (t *Topic) newest() (last, head topiclog.Mark) {
	if t.log == nil {
		return t.final, t.final
	}
	for {
		if last, head, ok := t.log.Newest(); ok {
			return last, head
		}
	}
}

func (t *Topic) stats() core.TopicStats {
	_, head := t.newest()
	stats := core.TopicStats{Published: head.Count - t.counted, Subscribers: len(t.subscribers), PassedOver: t.passedOver}
	for _, s := range t.pacers {
		if t.holdsBack(s, t.needed) {
			stats.HeldBackBy = append(stats.HeldBackBy, s.conn.peer)
		}
	}
	return stats
}

func (t *Topic) resetStats() {
	_, head := t.newest()
	t.counted, t.passedOver = head.Count, 0
}

// A topicProbe is a Topic as a bml.Probe, whose method is not for users.
type topicProbe Topic

func (p *topicProbe) Look(occasion bml.Occasion) (work int, again bool) {
	t := (*Topic)(p)
	work = t.lookForRoom(occasion) + t.lookForMessages(occasion)
	return work, t.needed != 0 || t.attention.Load() == streaming
}
