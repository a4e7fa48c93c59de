package service

import (
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
)

var policies = []Policy{Reliable, Lossy, Latest}

// numbered fills a message of 12 bytes or more with its number, bytes that follow from that, and a checksum.
func numbered(message []byte, number uint64) []byte {
	binary.LittleEndian.PutUint64(message[4:], number)
	for filled := 12; filled < len(message); {
		filled += copy(message[filled:], message[4:filled])
	}
	binary.LittleEndian.PutUint32(message, crc32.ChecksumIEEE(message[4:]))
	return message
}

func numberOf(t testing.TB, message []byte) uint64 {
	if len(message) < 12 || binary.LittleEndian.Uint32(message) != crc32.ChecksumIEEE(message[4:]) {
		assert.Failf(t, "a damaged message", "of %d bytes", len(message))
		return 0
	}
	return binary.LittleEndian.Uint64(message[4:])
}

// A publisher numbers its messages from 0.
type publisher struct {
	*Topic
	r     *rig
	count uint64
}

func (r *rig) topic(s *Server, size int) *publisher {
	r.Helper()
	topic, err := s.Topic("t", size)
	require.NoError(r, err)
	return &publisher{Topic: topic, r: r}
}

func (p *publisher) try(ctx context.Context, length int) error {
	err := p.PublishFunc(ctx, length, func(message []byte) { numbered(message, p.count) })
	if err == nil {
		p.count++
	}
	return err
}

func (p *publisher) publish(messages, length int) {
	for range messages {
		if !assert.NoError(p.r, p.try(p.r.ctx, length)) {
			return
		}
	}
}

// start publishes in a goroutine of its own.
func (p *publisher) start(messages, length int) (done <-chan struct{}) {
	return inBackground(func() { p.publish(messages, length) })
}

func inBackground(f func()) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	return done
}

func (p *publisher) untilBlocked() { p.r.until(&p.server.end, func() bool { return p.needed != 0 }) }

func (p *publisher) untilSubscribers(n int) {
	p.r.until(&p.server.end, func() bool { return len(p.subscribers) == n })
}

func asGap(err error) (GapError, bool) {
	if gap, ok := errors.AsType[*GapError](err); ok {
		return *gap, true
	}
	return GapError{}, false
}

// A follower checks that every message is the one that is due.
type follower struct {
	*Subscription
	r    *rig
	due  uint64
	gaps []GapError
}

func (r *rig) subscribe(c *Client, policy Policy) *follower {
	r.Helper()
	s, err := c.Subscribe(r.ctx, "t", policy)
	require.NoError(r, err)
	return &follower{Subscription: s, r: r}
}

// next passes gaps. It returns nil after any other error.
func (f *follower) next() []byte {
	for {
		message, err := f.Next(f.r.ctx)
		if gap, ok := asGap(err); ok {
			assert.True(f.r, gap.Restarted || gap.Missed > 0 && f.policy != Latest, gap)
			if gap.Restarted {
				f.due = 0
			}
			f.due, f.gaps = f.due+gap.Missed, append(f.gaps, gap)
			continue
		}
		if !assert.NoError(f.r, err) {
			return nil
		}
		number := numberOf(f.r, message)
		if number != f.due && (f.policy != Latest || number < f.due) {
			assert.Failf(f.r, "the wrong message", "%v has %d, and not %d", f.policy, number, f.due)
			return nil
		}
		f.due = number + 1
		return message
	}
}

// readTo reads until so many messages have been had or missed.
func (f *follower) readTo(count uint64) {
	for f.due < count {
		if f.next() == nil {
			return
		}
	}
}

func (f *follower) expectGap() GapError {
	f.r.Helper()
	_, err := f.Next(f.r.ctx)
	gap, ok := asGap(err)
	require.True(f.r, ok, err)
	if gap.Restarted {
		f.due = 0
	}
	f.due += gap.Missed
	return gap
}

func (f *follower) untilWaiting() { f.r.until(&f.client.end, func() bool { return f.waiting }) }

func onEachPolicy(t *testing.T, test func(r *rig, policy Policy)) {
	for _, policy := range policies {
		t.Run(policy.String(), func(t *testing.T) { onEach(t, func(r *rig) { test(r, policy) }) })
	}
}

// withParams gives the rig new processes, and a new server.
func (r *rig) withParams(params ...volley.Option) {
	params = append(params, volley.WithParam("btl", r.btl))
	r.serving, r.calling = newProcess(r, params...), newProcess(r, params...)
	r.server = r.newServer()
}

func (p *publisher) abortSession() { p.engine.Do(func() { p.subscribers[0].conn.link.Abort() }) }
