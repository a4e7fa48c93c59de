package control

import (
	"bufio"
	"encoding/gob"
	"fmt"
	"io"
	"sync/atomic"
)

// window is how much Data of one stream may await Credit. It keeps a slow reader of one stream
// from holding up anything else, and bounds what the receiver must keep.
const window = 256 << 10

// A Channel is one end of the connection. All methods but Receive are safe for concurrent use.
type Channel struct {
	decoder     *gob.Decoder
	heard       atomic.Bool // since Heartbeats last looked
	peerStopped atomic.Bool
	closed      chan struct{}

	queue[Message]              // to write
	inFlight       [streams]int // guarded by the queue's lock
}

// Open returns a channel, which closes w when it is closed.
func Open(r io.Reader, w io.WriteCloser) *Channel {
	c := &Channel{decoder: gob.NewDecoder(r), closed: make(chan struct{})}
	c.changed.L = &c.mu
	go func() {
		defer w.Close()
		c.write(bufio.NewWriter(w))
	}()
	return c
}

// Send queues a message, and never waits. If it cannot be written, Receive or Heartbeats will tell.
func (c *Channel) Send(m Message) { c.put(m) }

// SendData waits for credit, and takes over d.Bytes. It reports whether the channel is open.
func (c *Channel) SendData(d Data) bool {
	c.mu.Lock()
	for c.inFlight[d.Stream] >= window && !c.shut {
		c.changed.Wait()
	}
	c.inFlight[d.Stream] += len(d.Bytes)
	open := !c.shut
	c.mu.Unlock()
	c.Send(d)
	return open
}

func (c *Channel) write(w *bufio.Writer) {
	encoder := gob.NewEncoder(w)
	for batch := c.take(); batch != nil; batch = c.take() {
		for _, m := range batch {
			_ = encoder.Encode(&m) // a reader that has gone is noticed by what it no longer sends
		}
		_ = w.Flush()
	}
}

// Idle reports whether everything that was sent has been written.
func (c *Channel) Idle() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.shut || c.items == nil && !c.busy
}

// Receive returns the next message, other than a heartbeat or a credit.
func (c *Channel) Receive() (Message, error) {
	for {
		var m Message
		if err := c.decoder.Decode(&m); err != nil {
			return nil, err
		}
		c.heard.Store(true)
		switch m := m.(type) {
		case heartbeat:
		case Credit:
			if err := c.credit(m); err != nil {
				return nil, err
			}
		default:
			return m, nil
		}
	}
}

func (c *Channel) credit(m Credit) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if m.Stream < 0 || m.Stream >= streams || m.Bytes < 0 || m.Bytes > c.inFlight[m.Stream] {
		return fmt.Errorf("credit for %d bytes of stream %d, which were not sent", m.Bytes, m.Stream)
	}
	c.inFlight[m.Stream] -= m.Bytes
	c.changed.Broadcast()
	return nil
}

// Close hangs up once what is queued has been written. It does not wait for that.
func (c *Channel) Close() {
	if wasOpen := c.shutDown(); wasOpen {
		close(c.closed)
	}
}
