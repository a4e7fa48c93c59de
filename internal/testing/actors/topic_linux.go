package actors

import (
	"fmt"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/service"
)

// Policies has each one.
var Policies = []service.Policy{service.Reliable, service.Lossy, service.Latest}

// PassOverWarning is a pattern for ExpectStderr.
const PassOverWarning = `(.*passing over a Reliable subscriber.*` + topicName + `.*\n)`

// Offer comes before Serve, whose places must have a secret. It gives the server a topic.
func (a *Actor) Offer() *Actor {
	a.t.Helper()
	a.do("Offer", None(false))
	return a
}

// Publish starts a burst, once any other has ended.
func (a *Actor) Publish(b Burst) *Task { return a.begin("Publish", b, nil) }

// PublishHalf returns once PublishFunc has made half of a message, which it never finishes.
func (a *Actor) PublishHalf() {
	a.t.Helper()
	a.begin("PublishHalf", None(false), nil)
	a.Await(halfFilled, 1)
}

// PublishAndSpin publishes one message. That goroutine then neither blocks nor calls a function until meanwhile has returned.
func (a *Actor) PublishAndSpin(meanwhile func()) {
	a.t.Helper()
	number := a.stage.ledger.open(0)
	task := a.begin("PublishAndSpin", number, nil)
	func() {
		defer a.stage.ledger[number].outcome.Store(uint32(Canceled))
		meanwhile()
	}()
	task.OK()
}

// Topic describes it now.
func (a *Actor) Topic() Topic { a.t.Helper(); return ask[Topic](a, "Topic") }

// AwaitSubscribers returns once the topic has so many.
func (a *Actor) AwaitSubscribers(n int) {
	a.t.Helper()
	a.stage.Await(fmt.Sprintf("%v has %d subscribers", a, n), func() bool { return len(a.Topic().List) == n })
}

// AwaitHeldBack returns once a publisher or Shutdown waits for a subscriber.
func (a *Actor) AwaitHeldBack() {
	a.t.Helper()
	a.stage.Await(fmt.Sprintf("%v is held back", a), func() bool { return len(a.Topic().HeldBackBy) > 0 })
}

// A Subscription is a test's handle on one. A message that is damaged, out of turn or changed while it is held ends its Client.
type Subscription struct {
	Client *Actor
	Policy service.Policy

	number           int
	earliest, latest uint64 // that its first message may be
}

func (s *Subscription) String() string {
	return fmt.Sprintf("the %v subscription %d of %v", s.Policy, s.number, s.Client)
}

// Subscribe uses the latest client, whose server must be running. Nothing is read yet.
func (a *Actor) Subscribe(server *Actor, policy service.Policy) *Subscription {
	a.t.Helper()
	a.subscriptions++
	s := &Subscription{Client: a, Policy: policy, number: a.subscriptions, earliest: server.Topic().Count}
	a.do("Subscribe", Subscribing{s.number, policy})
	s.latest = server.Topic().Begun
	return s
}

// Follow reads in the background until Close.
func (s *Subscription) Follow() *Subscription {
	s.Client.begin("Read", Reading{Number: s.number}, nil)
	return s
}

// Dawdle is Follow with pauses, in which a publisher can go round the log.
func (s *Subscription) Dawdle() *Subscription {
	s.Client.begin("Read", Reading{Number: s.number, Dawdles: true}, nil)
	return s
}

// ReadTo reads until it has had or missed so many of a server's messages. It then holds the last.
func (s *Subscription) ReadTo(server *Actor, count uint64) Tally {
	s.Client.t.Helper()
	s.Client.do("Read", Reading{Number: s.number, Server: server.id, Count: count})
	return s.From(server)
}

// Await is ReadTo for one that reads in the background.
func (s *Subscription) Await(server *Actor, count uint64) (t Tally) {
	s.Client.t.Helper()
	s.Client.stage.Await(fmt.Sprintf("%v has %d messages of %v", s, count, server), func() bool {
		t = s.From(server)
		return t.Due >= count
	})
	return t
}

// Tallies has one for each server so far.
func (s *Subscription) Tallies() (tallies []Tally) {
	t := s.Client.t
	t.Helper()
	s.Client.begin("Tallies", s.number, &tallies).OK()
	switch first := tallies[0]; {
	case first.Server == 0:
	case s.Policy == service.Latest:
		require.GreaterOrEqual(t, first.First+1, s.earliest, "the start of %v", s)
	default:
		require.True(t, s.earliest <= first.First && first.First <= s.latest, "%v starts at %d, not from %d to %d", s, first.First, s.earliest, s.latest)
	}
	return tallies
}

// From returns a zero Tally if no message has come from that server.
func (s *Subscription) From(server *Actor) Tally {
	s.Client.t.Helper()
	for _, t := range s.Tallies() {
		if t.Server == server.id {
			return t
		}
	}
	return Tally{}
}

// Close interrupts Next.
func (s *Subscription) Close() { s.Client.t.Helper(); s.Client.do("Unsubscribe", s.number) }
