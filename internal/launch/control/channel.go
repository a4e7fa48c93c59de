package control

import (
	"bufio"
	"encoding/gob"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

// A Channel is one end of the connection. All methods but Receive are safe for concurrent use.
type Channel struct {
	decoder     *gob.Decoder
	heard       atomic.Bool // since Heartbeats last looked
	peerStopped atomic.Bool
	closed      chan struct{}
	skipped     atomic.Pointer[func(Message) bool]

	unsent *Queue[Message]
}

// Open returns a channel, which closes w when it is closed.
func Open(r io.Reader, w io.WriteCloser) *Channel {
	c := &Channel{decoder: gob.NewDecoder(r), closed: make(chan struct{}), unsent: NewQueue[Message]()}
	go func() {
		defer w.Close()
		c.write(bufio.NewWriter(w))
	}()
	return c
}

// Send queues a message, and never waits. If it cannot be written, Receive or Heartbeats will tell.
func (c *Channel) Send(m Message) { c.unsent.Put(m) }

// Skip drops the messages of some kind that have not been written yet, and all later ones.
func (c *Channel) Skip(kind func(Message) bool) { c.skipped.Store(&kind) }

func (c *Channel) write(w *bufio.Writer) {
	encoder := gob.NewEncoder(w)
	for batch := range c.unsent.Batches() {
		for _, m := range batch {
			if skipped := c.skipped.Load(); skipped == nil || !(*skipped)(m) {
				_ = encoder.Encode(&m) // a reader that has gone is noticed by what it no longer sends
			}
		}
		_ = w.Flush()
	}
}

// Idle reports whether everything that was sent has been written.
func (c *Channel) Idle() bool { return c.unsent.idle() }

// Receive returns the next message, other than a heartbeat.
func (c *Channel) Receive() (Message, error) {
	for {
		var m Message
		if err := c.decoder.Decode(&m); err != nil {
			return nil, err
		}
		c.heard.Store(true)
		if _, isBeat := m.(heartbeat); !isBeat {
			return m, nil
		}
	}
}

// Close hangs up once what is queued has been written. It does not wait for that.
func (c *Channel) Close() {
	if wasOpen := c.unsent.Close(); wasOpen {
		close(c.closed)
	}
}

// Listen passes on each message until the channel ends, and then closes it and returns why. If silent is not nil,
// heartbeats are sent, and another goroutine tells it after each how long the other side has been silent.
func (c *Channel) Listen(timeout time.Duration, receive func(Message), silent func(time.Duration)) error {
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer c.Close()
	if silent != nil {
		watcher.Go(func() {
			for silence := range c.Heartbeats(timeout) {
				silent(silence)
			}
		})
	}
	for {
		m, err := c.Receive()
		if err != nil {
			return err
		}
		receive(m)
	}
}
