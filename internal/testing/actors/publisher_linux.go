package actors

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/volley/volley"
	"github.com/volley/volley/service"
)

// A publisher is a player's topic.
type publisher struct {
	server *service.Server
	topic  *service.Topic

	begun, published atomic.Uint64 // messages

	turn    sync.Mutex // a burst holds it
	message [LogSize / 4]byte
}

// Offer makes the server for Serve, with a topic.
func (p *player) Offer(None, *None) error {
	server := service.NewServer(p.process, Place{}.options()...)
	topic, err := server.Topic(topicName, LogSize)
	p.publisher.Store(&publisher{server: server, topic: topic})
	return err
}

// A Burst is messages that one goroutine publishes, by Publish and PublishFunc in turn.
type Burst struct {
	Messages int  // or 0 to go on until StopLoad, or until the topic closes
	Length   int  // or 0 for mixed ones
	Pauses   bool // it sleeps now and then, so that subscribers do too
	Marked   bool // it keeps to one thread, and has that pass BurstBegins and BurstEnds to system calls
}

// These show in a trace of a Marked burst.
const (
	BurstBegins = "a burst begins"
	BurstEnds   = "a burst ends"
)

func (p *player) Publish(b Burst, _ *None) error {
	pub := p.publisher.Load()
	pub.turn.Lock()
	defer pub.turn.Unlock()
	random := rand.New(rand.NewPCG(uint64(p.id), pub.published.Load()))
	if b.Marked {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		_ = unix.Access(BurstBegins, unix.F_OK) // there is no such file
		defer func() { _ = unix.Access(BurstEnds, unix.F_OK) }()
	}
	for i := 0; i < b.Messages || b.Messages == 0 && !p.resting.Load(); i++ {
		length := b.Length
		if length == 0 {
			length = mixedLength(random)
		}
		if err := pub.publish(p.id, length); b.Messages == 0 && errors.Is(err, volley.ErrClosed) {
			return nil
		} else if err != nil {
			return err
		}
		if b.Pauses && random.IntN(32) == 0 {
			time.Sleep(time.Duration(random.Int64N(int64(4 * time.Millisecond))))
		}
	}
	return nil
}

func (pub *publisher) publish(server uint32, length int) (err error) {
	l := label{server, pub.begun.Add(1) - 1}
	if l.number%2 == 0 {
		err = pub.topic.PublishFunc(forever, length, l.fill)
	} else {
		l.fill(pub.message[:length])
		err = pub.topic.Publish(forever, pub.message[:length])
	}
	if err == nil {
		pub.published.Add(1)
	}
	return err
}

const halfFilled = "half of a message is in the log"

// PublishHalf never returns.
func (p *player) PublishHalf(None, *None) error {
	pub := p.publisher.Load()
	whole := make([]byte, LogSize/8)
	label{p.id, pub.published.Load()}.fill(whole)
	return pub.topic.PublishFunc(forever, len(whole), func(message []byte) {
		copy(message, whole[:len(whole)/2])
		fmt.Println(halfFilled)
		select {}
	})
}

// PublishAndSpin calls no function after its one message, until the entry with that number has an outcome.
func (p *player) PublishAndSpin(number int, _ *None) error {
	outcome := &p.ledger[number].outcome
	err := p.publisher.Load().publish(p.id, labelSize)
	for outcome.Load() == uint32(Pending) {
		continue
	}
	return err
}

// A Topic describes an actor's. Its TopicStats are zero once the server has closed.
type Topic struct {
	volley.TopicStats
	Begun, Count uint64 // messages for which Publish has been called, and has succeeded
	List         []service.Subscriber
}

func (p *player) Topic(_ None, t *Topic) error {
	pub := p.publisher.Load()
	if servers := p.process.Stats().Servers; len(servers) > 0 {
		t.TopicStats = servers[0].Topics[topicName]
	}
	t.Count, t.Begun, t.List = pub.published.Load(), pub.begun.Load(), pub.topic.Subscribers()
	return nil
}
