package ft

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/ft/internal/agree"
	"github.com/volley/volley/internal/notice"
)

// radix is how many children a member has in an agreement's tree.
const radix = 4

// Ordinary and lazy agreements are numbered in separate sequences. After a collective has failed, members may have
// reached different numbers of lazy agreements, and Shrink must still get the same number at all of them.
const (
	ordinarySequence = iota
	lazySequence
	sequences
)

// An Outcome is the result of an agreement, and is the same at every member. Its lists hold ranks.
type Outcome struct {
	Flags          uint64
	Gone           []int
	Unacknowledged []int // the failures that some member had not acknowledged
}

type agreement struct {
	*agree.Agreement
	number          uint64
	begun           bool
	began           time.Time
	probed          map[int]bool
	subscribers     []int
	triggered, done chan struct{}
	triggerOnce     sync.Once
	err             error
	failed          []core.Name // once it is decided
}

func (a *agreement) trigger() { a.triggerOnce.Do(func() { close(a.triggered) }) }

// Pending is an agreement that this member has begun. It goes on whether or not anybody waits for it.
type Pending struct {
	service *Service
	*agreement
}

// Agree begins the next agreement. acked must be sorted. If it succeeds it has called prepare, and no member gets the
// outcome before all members that are not Gone have done so.
func (c *Comm) Agree(flags uint64, acked []int, prepare func(number uint64)) (Pending, error) {
	c.service.mu.Lock()
	defer c.service.mu.Unlock()
	a, err := c.next(ordinarySequence)
	if err != nil {
		return Pending{}, err
	}
	if prepare != nil {
		prepare(a.number)
	}
	return c.begin(a, flags, acked), nil
}

// Wait returns the outcome. If ctx ends first, the error also matches ErrPending.
func (p Pending) Wait(ctx context.Context) (Outcome, error) {
	defer p.service.Layer.Attend()()
	select {
	case <-p.done:
	case <-ctx.Done():
	}
	select {
	case <-p.done:
	default:
		return Outcome{}, fmt.Errorf("%w: %w", core.ErrPending, ctx.Err())
	}
	if p.err != nil {
		return Outcome{}, p.err
	}
	if err := p.service.awaitArbiter(ctx, p.failed); err != nil && ctx.Err() != nil {
		return Outcome{}, fmt.Errorf("%w: %w", core.ErrPending, ctx.Err())
	} else if err != nil {
		return Outcome{}, err
	}
	v, _ := p.Decision()
	return Outcome{v.Flags, v.Gone, v.Unacknowledged()}, nil
}

func (c *Comm) next(sequence uint64) (*agreement, error) {
	s := c.service
	// The caller may know of a failure that this service has not been told of yet. Handle that peer's last notices
	// first, since they may say that this process has been excluded.
	s.mu.Unlock()
	c.channel.Flush()
	s.mu.Lock()
	if s.err != nil {
		return nil, s.err
	} else if c.freed {
		return nil, core.ErrClosed
	}
	a := c.agreement(c.reached[sequence]*sequences + sequence)
	c.reached[sequence]++
	return a, nil
}

func (c *Comm) begin(a *agreement, flags uint64, acked []int) Pending {
	a.begun = true
	if a.err == nil {
		a.began = time.Now()
		timeout := uint64(c.service.Timeout)
		for _, taken := range core.Among(c.channel.Group, c.service.judgedBy) {
			timeout = min(timeout, taken)
		}
		a.Begin(agree.Value{Flags: flags, Acked: acked, Timeout: timeout})
		c.finishIfDecided(a)
		c.updateActive()
	}
	return Pending{c.service, a}
}

func (c *Comm) hasReached(number uint64) bool { return number/sequences < c.reached[number%sequences] }

// agreement finds or creates the agreement with a number. It returns nil if that one has finished.
func (c *Comm) agreement(number uint64) *agreement {
	if a := c.agreements[number]; a != nil || c.hasReached(number) || c.freed {
		return a
	}
	a := &agreement{number: number, triggered: make(chan struct{}), done: make(chan struct{})}
	a.Agreement = agree.New(c.channel.Group.Size(), c.rank, radix, func(to int, m agree.Message) {
		c.channel.Send(to, notice.Notice{Kind: agreeNotice, Number: number, Body: m.Append(nil), WantsAnswer: m.Step != agree.Decide})
	})
	c.eachGone(func(rank int, fate core.Fate) { a.Lose(rank, fate == core.Closed) })
	if c.agreements == nil {
		c.agreements = map[uint64]*agreement{}
	}
	c.agreements[number] = a
	return a
}

func (c *Comm) handleAgreement(source int, n notice.Notice) {
	a := c.agreement(n.Number)
	if a == nil {
		if n.WantsAnswer {
			c.channel.Send(source, notice.Notice{Kind: withdrawNotice, Number: n.Number})
		}
		return
	}
	if n.Kind == subscribeNotice {
		a.subscribers = append(a.subscribers, source)
		return
	}
	a.trigger()
	if n.Kind == withdrawNotice {
		a.Lose(source, true)
	} else if m, err := agree.Parse(n.Body, c.channel.Group.Size()); err == nil {
		a.Receive(source, m)
		if m.Step != agree.Decide {
			c.declareIfBlamed(source)
		}
	} else {
		c.service.declare(c.channel.Group.Name(source), err.Error())
	}
	c.finishIfDecided(a)
}

// probeWindow is about as many ranks as a host has.
const probeWindow = 128

// probeAfter dials the members that follow one which has taken long to miss. They may be on the same lost host, and the
// agreement would otherwise wait a timeout for each in turn.
func (c *Comm) probeAfter(a *agreement, missed int) {
	if a.probed[missed] || time.Since(a.began) < c.service.Timeout/2 {
		return
	}
	if a.probed == nil {
		a.probed = map[int]bool{}
	}
	for rank := missed + 1; rank < min(missed+probeWindow, c.channel.Group.Size()); rank++ {
		if rank != c.rank && !a.probed[rank] {
			a.probed[rank] = true
			c.channel.Send(rank, notice.Notice{Kind: probeNotice})
		}
	}
}

// declareIfBlamed handles a blamed member that may be waiting for this one in an agreement, where it gets no answer. If
// it has died or closed, its link soon says so. Otherwise it is declared failed after the timeout.
func (c *Comm) declareIfBlamed(rank int) {
	s, name := c.service, c.channel.Group.Name(rank)
	if s.fates[name] != core.Blamed || s.defers(name) {
		return
	}
	time.AfterFunc(s.Timeout, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.err == nil && s.stalled(time.Now()) { // its notice of closing may be unread
			c.declareIfBlamed(rank)
			return
		}
		if s.fates[name] == core.Blamed {
			s.declareAndReport(name, fmt.Sprintf("an operation of %s has reported it as failed", s.describe(s.self)))
			s.flush()
		}
	})
}

// finishIfDecided ends an agreement that has been decided, and declares the failures that it lists.
func (c *Comm) finishIfDecided(a *agreement) {
	v, decided := a.Decision()
	if !decided || !a.begun || c.agreements[a.number] != a {
		return
	}
	delete(c.agreements, a.number)
	s := c.service
	for _, rank := range v.Failed() {
		name := c.channel.Group.Name(rank)
		a.failed = append(a.failed, name)
		if s.accept(name, v.Timeout, c.watchGroup != nil) {
			s.declareAndReport(name, "the members have agreed that it is gone")
		} else {
			s.Channel.Send(name.Rank, notice.Notice{Kind: ping}) // a link to it will show whether that is so
		}
	}
	s.flush()
	a.err = s.err
	close(a.done)
}

func (c *Comm) abandonAgreements(err error) {
	for _, a := range c.agreements {
		for _, rank := range append(a.Waiting(), a.subscribers...) {
			if c.service.err == nil { // otherwise they will see this process leave
				c.channel.Send(rank, notice.Notice{Kind: withdrawNotice, Number: a.number})
			}
		}
		a.err = err
		a.trigger()
		close(a.done)
	}
	c.agreements = nil
	c.updateActive()
}

// A LazyAgreement is one whose members wait, without any traffic, until one of them has a reason to vote.
type LazyAgreement struct {
	comm *Comm
	*agreement
}

// LazyAgree returns the next lazy agreement. The caller must Vote in it.
func (c *Comm) LazyAgree() (LazyAgreement, error) {
	c.service.mu.Lock()
	defer c.service.mu.Unlock()
	a, err := c.next(lazySequence)
	if err != nil {
		return LazyAgreement{}, err
	}
	// A member that has already left triggers it, and the next rank is asked to say if it leaves.
	c.eachGone(func(int, core.Fate) { a.trigger() })
	if next := c.nextRank(); next != c.rank {
		c.channel.Send(next, notice.Notice{Kind: subscribeNotice, Number: a.number, WantsAnswer: true})
	}
	c.updateActive()
	return LazyAgreement{c, a}, nil
}

func (c *Comm) nextRank() int { return (c.rank + 1) % c.channel.Group.Size() }

// Triggered is closed once another member has voted or left.
func (m LazyAgreement) Triggered() <-chan struct{} { return m.triggered }

// Vote begins the agreement with this member's flags.
func (m LazyAgreement) Vote(flags uint64) Pending {
	m.comm.service.mu.Lock()
	defer m.comm.service.mu.Unlock()
	return m.comm.begin(m.agreement, flags, nil)
}
