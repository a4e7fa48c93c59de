package service

import (
	"context"
	"fmt"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/sys/cacheline"
	"github.com/volley/volley/internal/sys/race"
	"github.com/volley/volley/service/internal/topiclog"
)

// The methods in this file need publishing, and not the engine's lock.

// Publish waits only while a Reliable subscriber is a whole log behind. If ctx ends, nothing was published.
func (t *Topic) Publish(ctx context.Context, message []byte) error {
	n, ended := len(message), ctx.Err() != nil
	if !t.publishing.TryLock() {
		t.publishing.Lock()
	}
	if ended || !t.isReady(n) {
		if err := t.prepare(ctx, n); err != nil {
			t.publishing.Unlock()
			return t.describe("publish", err)
		}
	}
	if n < topiclog.LongCopy {
		copy(t.writer.Place(n), message)
	} else {
		cacheline.CopyLong(t.writer.Place(n), message)
	}
	race.Send(core.Name{})
	t.writer.Commit(n)
	if t.needsAttention() {
		t.attend(n)
	}
	t.publishing.Unlock()
	return nil
}

// Clearing takes whole cache lines from the readers' cores without fetching them, which fill's stores would do. From longFill bytes on, that
// halves the time of a message between cores that share no cache, and adds at most half between those that do.
const longFill = 32 << 10

// PublishFunc is Publish for a message of n bytes that fill makes in place. If fill panics, nothing was published.
//
// fill must set all the bytes, which may be an older message's, and must not keep them. The topic's other publishers wait for it, so it must not publish there.
func (t *Topic) PublishFunc(ctx context.Context, n int, fill func(message []byte)) error {
	if fill == nil {
		return t.describe("publish", core.Invalidf("fill is nil"))
	}
	t.publishing.Lock()
	defer t.publishing.Unlock()
	if !t.isReady(n) || ctx.Err() != nil {
		if err := t.prepare(ctx, n); err != nil {
			return t.describe("publish", err)
		}
	}
	message := t.writer.Place(n)
	if n >= longFill {
		clear(message)
	}
	fill(message)
	if t.closed.Load() { // its subscribers may have been cut off by now
		return t.describe("publish", errServerClosed)
	}
	race.Send(core.Name{})
	t.writer.Commit(n)
	if t.needsAttention() {
		t.attend(n)
	}
	return nil
}

func (t *Topic) isReady(n int) bool {
	return uint(n) <= uint(t.longest) && t.writer.Fits(n) && !t.closed.Load()
}

func (t *Topic) needsAttention() bool {
	if t.fences {
		t.fence.Pass()
	}
	return t.attention.Load() != calm || t.watchesSleeper()
}

// prepare claims room for a message. It releases publishing while it waits.
func (t *Topic) prepare(ctx context.Context, n int) error {
	if n < 0 {
		return core.Invalidf("a message cannot have %d bytes", n)
	}
	if n > t.longest {
		return fmt.Errorf("%w: it has %d bytes, and a quarter of the log is %d", ErrTooLong, n, t.longest)
	}
	needed, err := t.claim(ctx, n)
	if needed == 0 {
		return err
	}
	for needed != 0 {
		t.reserved = max(t.reserved, topiclog.Span(n))
		err = t.awaitRoom(ctx, needed)
		if err != nil {
			break
		}
		needed, err = t.claim(ctx, n)
	}
	if t.reserved == topiclog.Span(n) {
		t.unreserve()
	}
	return err
}

// claim returns the room to wait for, or 0. A short message leaves room for a longer one that waits, which could otherwise do so for ever.
func (t *Topic) claim(ctx context.Context, n int) (needed uint64, err error) {
	switch {
	case t.closed.Load():
		return 0, errServerClosed
	case ctx.Err() != nil || t.writer.Fits(n):
		return 0, ctx.Err()
	}
	t.trimWatched()
	var spare uint64
	if topiclog.Span(n) < t.reserved {
		spare = t.reserved
	}
	needed = t.writer.Needs(n) + spare
	t.pacing.Lock()
	defer t.pacing.Unlock()
	if !t.hasRoom(needed, recently) {
		return needed, nil
	}
	t.writer.Claim(n, min(t.room, t.pinned)-spare)
	return 0, nil
}
