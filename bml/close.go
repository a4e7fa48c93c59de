package bml

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
)

// abortTime is ample for aborted links to end, unless a stopped peer is half-way through a write
// to this process's memory.
const abortTime = time.Second

// Close stops the clients, waits until live peers hold all that the clients owe them, and releases the
// transports and the engine. It takes the lock. It is called once, and so is Abort, but not both.
func (b *BML) Close() error {
	b.Engine.Lock()
	b.stop(core.ErrClosed, core.ErrClosed)
	for _, p := range b.peers {
		p.list()
	}
	var err error
	if !b.awaitUnlinked(b.Timeout) {
		err = b.StallError(func(p *Peer) bool { return len(p.Links) > 0 })
		b.abortLinks()
	}
	return errors.Join(err, b.releaseAndUnlock())
}

// Abort is Close without the goodbye: peers see a crash.
func (b *BML) Abort() error {
	b.Engine.Lock()
	b.crash(core.ErrClosed)
	return b.releaseAndUnlock()
}

func (b *BML) crash(err error) {
	b.stop(err, btl.ErrGone)
	b.abortLinks()
}

// stop fails operations with err. New and pending connections fail with refusal.
func (b *BML) stop(err, refusal error) {
	b.stopped = err
	b.cancel(refusal)
	for _, client := range b.clients {
		if client != nil {
			client.Stop(err)
		}
	}
}

func (b *BML) abortLinks() {
	for _, p := range b.peers {
		p.shut = true
		p.abort()
	}
}

// releaseAndUnlock leaves a link that cannot end yet to a goroutine, because its buffers must stay.
func (b *BML) releaseAndUnlock() error {
	unlinked := b.awaitUnlinked(abortTime)
	b.Engine.Unlock()
	if unlinked {
		return b.release()
	}
	go func() {
		b.Engine.Lock()
		for !b.awaitUnlinked(time.Hour) {
			continue
		}
		b.Engine.Unlock()
		_ = b.release() // nobody is left to tell
	}()
	return nil
}

func (b *BML) release() error {
	b.workers.Wait()
	b.Engine.Stop()
	var errs []error
	for _, t := range b.all {
		errs = append(errs, t.Close())
	}
	return errors.Join(errs...)
}

func (b *BML) awaitUnlinked(patience time.Duration) bool {
	return b.Await(patience, func() bool { return b.links == 0 }, b.Engine.Work)
}

// Await polls until done, and releases the lock meanwhile. It returns false if the count that progress returns
// does not change for patience. Whoever may have made done true calls InterruptAwait. There is one
// caller at a time.
func (b *BML) Await(patience time.Duration, done func() bool, progress func() uint64) bool {
	const checks = 4
	for stalls := 0; !done(); {
		if stalls == checks {
			return false
		}
		before := progress()
		ctx, cancel := context.WithTimeout(context.Background(), patience/checks)
		b.awaiter = b.Engine.NewWaiter()
		b.awaiter.Expect()
		b.Engine.Expedite()
		b.Engine.Wait(ctx, b.awaiter)
		b.awaiter = nil
		if progress() != before {
			stalls = 0
		} else if ctx.Err() != nil {
			stalls++
		}
		cancel()
	}
	return true
}

// InterruptAwait has Await look at its condition now.
func (b *BML) InterruptAwait() {
	if b.awaiter != nil {
		b.Engine.Interrupt(b.awaiter)
	}
}

// StallError is the error for an Await that gave up after Timeout. It names the peers that are late.
func (b *BML) StallError(late func(*Peer) bool) error {
	var peers []string
	for name, p := range b.peers {
		if late(p) {
			peers = append(peers, fmt.Sprintf("rank %d on %s", name.Rank, b.Directory.KnownHost(name)))
		}
	}
	slices.Sort(peers)
	return fmt.Errorf("%w: no progress for %v (failure_timeout) with %s", os.ErrDeadlineExceeded, b.Timeout, strings.Join(peers, ", "))
}

// Until polls until done, and releases the lock meanwhile. It looks at done less and less often, so that the
// message path need not tell it of changes.
func (b *BML) Until(ctx context.Context, done func() bool) error {
	for pause := 50 * time.Microsecond; !done(); pause = min(2*pause, 20*time.Millisecond) {
		if err := cmp.Or(b.stopped, ctx.Err()); err != nil {
			return err
		}
		brief, cancel := context.WithTimeout(ctx, pause)
		w := b.Engine.NewWaiter()
		w.Expect()
		b.Engine.Wait(brief, w)
		cancel()
	}
	return nil
}
