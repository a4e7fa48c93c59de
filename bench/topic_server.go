package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/plain"
	"github.com/volley/volley/service"
)

// The two ends may be different releases, so these names must not change, nor the JSON of the calls.
const (
	topicName = "volley.bench.topic"
	// startMethod takes a burst, and answers at once. A call that waited would poll beside the subscribers.
	startMethod = "volley.bench.topic.start"
	// stopMethod ends any burst, and answers with a topicState.
	stopMethod = "volley.bench.topic.stop"
)

// A burst is a time for which messages are published flat out. It has at least one.
type burst struct {
	messageForm
	Duration time.Duration
	First    uint64 // the number that the subscribers expect
}

// A topicState describes a topic between bursts.
type topicState struct {
	LogSize int
	Next    uint64        // the number of the next message
	Elapsed time.Duration // in the last burst
}

// A burstServer publishes the bursts that its clients ask for, one at a time.
type burstServer struct {
	logSize int

	mu      sync.Mutex
	running sync.WaitGroup // a burst, which owns the fields below
	publisher
	elapsed time.Duration

	stopping *atomic.Bool // of the last burst
}

// serve returns a server with b's topic and methods. It is a serverMaker.
func (b *burstServer) serve(p *volley.Process, options ...service.Option) (_ *service.Server, err error) {
	server := newEchoServer(p, options...)
	server.Handle(startMethod, b.start)
	server.Handle(stopMethod, b.stop)
	b.topic, err = server.Topic(topicName, b.logSize)
	if err != nil {
		return nil, errors.Join(err, server.Close())
	}
	return server, nil
}

func parseBurst(request []byte, logSize int) (asked burst, err error) {
	switch err := json.Unmarshal(request, &asked); {
	case err != nil:
		return asked, err
	case asked.Size < numberSize || asked.Size > logSize/longestPerLog:
		return asked, fmt.Errorf("a message has %d to %d bytes, not %d", numberSize, logSize/longestPerLog, asked.Size)
	case asked.Duration < 0 || asked.Duration > maxDuration:
		return asked, fmt.Errorf("a burst lasts up to %v, not %v", maxDuration, asked.Duration)
	}
	return asked, nil
}

var errSharedPublisher = errors.New("another run has used the publisher, which serves one at a time")

func (b *burstServer) start(_ context.Context, request, reply []byte) ([]byte, error) {
	asked, err := parseBurst(request, b.logSize)
	if err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.endBurst()
	if asked.First != b.next {
		return nil, errSharedPublisher
	}
	b.prepare(asked.messageForm)
	stopping := new(atomic.Bool)
	b.stopping = stopping
	b.running.Go(func() {
		// The burst outlasts the call, and ends when the server closes.
		if err := b.publishBurst(context.Background(), asked.Duration, stopping); err != nil {
			fmt.Fprintln(os.Stderr, "volley bench:", plain.Lines(err.Error()))
		}
	})
	return reply, nil
}

func (b *burstServer) publishBurst(ctx context.Context, duration time.Duration, stopping *atomic.Bool) error {
	start := time.Now()
	defer time.AfterFunc(duration, func() { stopping.Store(true) }).Stop()
	for duration > 0 && !stopping.Load() {
		if err := b.publish(ctx, 0); err != nil {
			return err
		}
	}
	err := b.publish(ctx, lastBit)
	b.elapsed = time.Since(start)
	return err
}

// endBurst needs mu. It waits for a Reliable subscriber that has stopped for no longer than failure_timeout.
func (b *burstServer) endBurst() {
	if b.stopping != nil {
		b.stopping.Store(true)
	}
	b.running.Wait()
}

func (b *burstServer) stop(_ context.Context, _, reply []byte) ([]byte, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.endBurst()
	state, err := json.Marshal(topicState{LogSize: b.logSize, Next: b.next, Elapsed: b.elapsed})
	return append(reply, state...), err
}
