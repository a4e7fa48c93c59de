package bml

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
)

// abortTime is ample for aborted links to end, unless a stopped peer is half-way through a write
// to this process's memory.
const abortTime = time.Second

// Close stops the clients, waits until live peers hold all that the clients owe them, and releases the
// transports and the engine. Its error names the peers that do not. It takes the lock. It is called once, and so is Abort, but not both.
func (b *BML) Close(patience *core.Patience) error {
	b.Engine.Lock()
	b.stop(core.ErrClosed, core.ErrClosed)
	for _, p := range b.peers {
		p.list()
	}
	for _, p := range b.Await(patience, func(p *Peer) bool { return len(p.Links) > 0 }) {
		p.abandon()
	}
	unlinked := b.awaitUnlinked(abortTime)
	err := b.lossError(patience)
	return errors.Join(err, b.releaseAndUnlock(unlinked))
}

// Abandon breaks with a peer that Await has given up on, and whose messages are lost whatever its links say.
func (p *Peer) Abandon() {
	p.bml.lost[p.Name] = core.ErrClosed
	p.abandon()
}

func (p *Peer) abandon() {
	p.abandoned, p.shut = true, true
	p.abort()
}

func (b *BML) lossError(patience *core.Patience) (err error) {
	var abandoned []core.Name
	for _, name := range slices.SortedFunc(maps.Keys(b.lost), core.CompareNames) {
		if cause := b.lost[name]; errors.Is(cause, os.ErrDeadlineExceeded) {
			err = errors.Join(err, fmt.Errorf("messages to %s are lost: %w", b.Directory.Describe(name), cause))
		} else {
			abandoned = append(abandoned, name)
		}
	}
	if abandoned != nil {
		err = errors.Join(fmt.Errorf("messages to %s are lost: %w", b.Directory.Describe(abandoned...), patience.Err()), err)
	}
	return err
}

// Abort is Close without the goodbye: peers see a crash.
func (b *BML) Abort() error {
	b.Engine.Lock()
	b.crash(core.ErrClosed)
	return b.releaseAndUnlock(b.awaitUnlinked(abortTime))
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
	for _, s := range slices.Clone(b.services.members) {
		s.Stop(err)
	}
	for c := range b.services.conns {
		c.Close(abortTime / 2)
	}
}

func (b *BML) abortLinks() {
	for _, p := range b.peers {
		p.shut = true
		p.abort()
	}
	for c := range b.services.conns {
		c.Abort()
	}
}

// releaseAndUnlock leaves a link that cannot end yet to a goroutine, because its buffers must stay.
func (b *BML) releaseAndUnlock(unlinked bool) error {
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

func (b *BML) awaitUnlinked(limit time.Duration) bool {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	for b.links > 0 && ctx.Err() == nil {
		b.pollUntilInterrupted(ctx)
	}
	return b.links == 0
}

// Await is a stage of Close. It polls until no peer is late, and releases the lock meanwhile. It returns the peers that it
// gives up on. Whoever may have made the last one punctual calls InterruptAwait.
func (b *BML) Await(patience *core.Patience, isLate func(*Peer) bool) (givenUp []*Peer) {
	b.closing = true
	names := patience.Await(func() core.Late {
		late := core.Late{}
		for name, p := range b.peers {
			if isLate(p) {
				late[name] = p.stalled()
			}
		}
		return late
	}, b.pollUntilInterrupted)
	for _, name := range names {
		givenUp = append(givenUp, b.peers[name])
	}
	return givenUp
}

func (b *BML) pollUntilInterrupted(ctx context.Context) {
	b.awaiter = b.Engine.NewWaiter()
	b.awaiter.Expect()
	b.Engine.Expedite()
	b.Engine.Wait(ctx, b.awaiter)
	b.awaiter = nil
}

// InterruptAwait has Await look at its condition now.
func (b *BML) InterruptAwait() {
	if b.awaiter != nil {
		b.Engine.Interrupt(b.awaiter)
	}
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
