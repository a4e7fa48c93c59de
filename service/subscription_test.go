package service

import (
	"context"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/service/internal/topiclog"
)

func TestCloseInterruptsNext(t *testing.T) {
	onEachPolicy(t, func(r *rig, policy Policy) {
		p := r.topic(r.server, topiclog.MinSize)
		c := r.connect()
		for _, closeIt := range []func(*follower) error{(*follower).Close, func(*follower) error { return c.Close() }} {
			f := r.subscribe(c, policy)
			done := inBackground(func() {
				_, err := f.Next(r.ctx)
				isOpError(r, err, volley.ErrClosed)
			})
			f.untilWaiting()
			require.NoError(r, closeIt(f))
			<-done
			require.NoError(r, f.Close())
			p.untilSubscribers(0)
		}
	})
}

func TestAMessageOutlastsCloseFromAnotherGoroutine(t *testing.T) {
	onEachPolicy(t, func(r *rig, policy Policy) {
		r.listen(r.server)
		p := r.topic(r.server, 64<<10)
		ctx, cancel := context.WithCancel(r.ctx)
		published := inBackground(func() {
			for p.try(ctx, 12+int(p.count*997%16000)) == nil {
				runtime.Gosched()
			}
		})
		for round := range 30 {
			c := r.dial()
			s, reading := r.subscribe(c, policy), make(chan struct{})
			begun := sync.OnceFunc(func() { close(reading) })
			read := inBackground(func() {
				for {
					message, err := s.Next(r.ctx)
					if _, isGap := asGap(err); isGap {
						continue
					}
					if err != nil {
						isOpError(r, err, volley.ErrClosed)
						return
					}
					begun()
					for range 20 {
						numberOf(r, message)
					}
				}
			})
			<-reading
			if round%2 == 0 {
				require.NoError(r, s.Close())
			}
			require.NoError(r, c.Close())
			<-read
		}
		cancel()
		<-published
	})
}

func TestAMessageOutlastsItsProcess(t *testing.T) {
	onEachPolicy(t, func(r *rig, policy Policy) {
		p := r.topic(r.server, 64<<10)
		f := r.subscribe(r.connect(), policy)
		p.publish(1, 9000)
		held := f.next()
		require.NoError(r, r.calling.Close())
		p.publish(100, 9000)
		runtime.GC()
		assert.Equal(r, numbered(make([]byte, 9000), 0), held)
		_, err := f.Next(r.ctx)
		isOpError(r, err, volley.ErrClosed)
	})
}

func TestClosingTheServerEndsAPublishThatWaits(t *testing.T) {
	onEach(t, func(r *rig) {
		p := r.topic(r.server, topiclog.MinSize)
		r.subscribe(r.connect(), Reliable)
		p.publish(3, 1024)
		done := inBackground(func() { isOpError(r, p.try(r.ctx, 1024), volley.ErrClosed) })
		p.untilBlocked()
		require.NoError(r, r.server.Close())
		<-done
		r.until(&r.server.end, func() bool { return p.log == nil })
	})
}

func TestFillMayUseTheServer(t *testing.T) {
	onEach(t, func(r *rig) {
		p := r.topic(r.server, topiclog.MinSize)
		c := r.connect()
		isOpError(r, p.PublishFunc(r.ctx, 100, func(message []byte) {
			require.NoError(r, r.subscribe(c, Reliable).Close())
			p.untilSubscribers(0)
			assert.Empty(r, p.Subscribers())
			require.NoError(r, r.server.Close())
			numbered(message, 0)
		}), volley.ErrClosed)
		r.until(&r.server.end, func() bool { return p.log == nil })
	})
}

// cut breaks a client's session. The client cannot connect again until thaw.
func (r *rig) cut(c *Client, p *publisher) (thaw func()) {
	thaw = r.freeze(&c.end)
	p.abortSession()
	p.untilSubscribers(0)
	return thaw
}

func TestASubscriptionResumesWhereItWas(t *testing.T) {
	onEachPolicy(t, func(r *rig, policy Policy) {
		p := r.topic(r.server, 64<<10)
		c := r.connect()
		f := r.subscribe(c, policy)
		p.Allow()
		for round := range uint64(20) {
			p.publish(3, 1000)
			f.next()
			p.abortSession()
			p.publish(4, 1000)
			f.readTo(p.count)
			r.until(&c.end, func() bool { return c.connections == round+2 && f.feeds[0].source != nil })
			p.publish(1, 1000)
			f.readTo(p.count)
			r.until(&r.server.end, func() bool { return len(r.server.conns) == 1 && len(p.subscribers) == 1 })
		}
		assert.Empty(r, f.gaps)
	})
}

func TestASubscriptionThatWasCutOffForLongKeepsItsMessageAndGetsAGap(t *testing.T) {
	onEachPolicy(t, func(r *rig, policy Policy) {
		p := r.topic(r.server, topiclog.MinSize)
		c := r.connect()
		f := r.subscribe(c, policy)
		p.publish(1, 100)
		held := f.next()
		thaw := r.cut(c, p)
		p.publish(1000, 100)
		assert.Equal(r, numbered(make([]byte, 100), 0), held)
		thaw()
		r.until(&c.end, func() bool { return len(f.pending) == 1 })
		if policy != Latest {
			assert.Equal(r, GapError{Missed: 999}, f.expectGap())
		}
		assert.EqualValues(r, 1000, numberOf(r, f.next()))
	})
}

func TestASubscriptionFollowsItsTopicToTheNextServer(t *testing.T) {
	onEachPolicy(t, func(r *rig, policy Policy) {
		server := r.server
		p := r.topic(server, 64<<10)
		f := r.subscribe(r.connect(), policy)
		for range 3 {
			p.publish(20, 100)
			require.NoError(r, server.Close())
			server = r.newServer()
			next := r.topic(server, 16<<10)
			next.publish(5, 200)
			r.listen(server)
			next.untilSubscribers(1)

			f.gaps = nil
			f.readTo(p.count)
			assert.Empty(r, f.gaps, "all that the old server published is read first")
			assert.Equal(r, GapError{Restarted: true}, f.expectGap())
			f.readTo(5)
			p = next
		}
	})
}

func TestTheNextServerMayLackTheTopic(t *testing.T) {
	onEach(t, func(r *rig) {
		r.topic(r.server, topiclog.MinSize)
		f := r.subscribe(r.connect(), Reliable)
		require.NoError(r, r.server.Close())
		next := r.newServer()
		r.listen(next)
		for range 2 {
			_, err := f.Next(r.ctx)
			isOpError(r, err, ErrNotFound)
		}
		r.topic(next, topiclog.MinSize).publish(100, 100)
		assert.Equal(r, GapError{Missed: 99, Restarted: true}, f.expectGap())
		f.readTo(100)
	})
}

func TestShutdownWaitsForReliableSubscribersAndLosesNothing(t *testing.T) {
	onEach(t, func(r *rig) {
		r.withParams(volley.WithParam("failure_timeout", "1h"))
		old, next := r.topic(r.server, 1<<20), r.newServer()
		c := r.connect()
		f, idle := r.subscribe(c, Reliable), r.subscribe(r.dial(), Lossy)
		entered, proceed := make(chan struct{}), make(chan struct{})
		r.server.Handle("trade", func(context.Context, []byte, []byte) ([]byte, error) {
			close(entered)
			<-proceed
			old.publish(1, 100)
			return nil, nil
		})
		old.publish(99, 100)
		call := start(r.ctx, c, "trade", nil)
		<-entered
		shutDown := inBackground(func() { assert.NoError(r, r.server.Shutdown(r.ctx)) })
		r.until(&r.server.end, func() bool { return r.server.phase == draining })
		successor := r.topic(next, topiclog.MinSize)
		r.listen(next)
		successor.untilSubscribers(2)
		published := successor.start(500, 100)
		close(proceed)
		require.NoError(r, <-call)

		r.until(&r.server.end, func() bool { return old.ended })
		isOpError(r, old.try(r.ctx, 100), volley.ErrClosed)
		f.readTo(99)
		old.engine.Do(func() { assert.Equal(r, draining, r.server.phase) })
		f.readTo(100)
		<-shutDown
		assert.Equal(r, GapError{Restarted: true}, f.expectGap())
		f.readTo(500)
		<-published
		assert.Empty(r, f.gaps)
		idle.readTo(100)
		assert.Empty(r, idle.gaps)
	})
}

func TestShutdownDoesNotWaitForEverForASubscriber(t *testing.T) {
	onEach(t, func(r *rig) {
		r.withParams(volley.WithParam("failure_timeout", "1h"))
		p := r.topic(r.server, 1<<20)
		r.subscribe(r.connect(), Reliable)
		p.publish(2, 100)
		done := inBackground(func() { assert.NoError(r, r.server.Shutdown(r.ctx)) })
		for range stallLooks + 2 {
			r.until(&r.server.end, func() bool { return p.timing || len(p.pacers) == 0 })
			p.engine.Do(p.lookForStalls)
		}
		<-done

		next := r.newServer()
		p = r.topic(next, 1<<20)
		r.listen(next)
		p.untilSubscribers(1)
		p.publish(1, 100)
		ctx, cancel := context.WithCancel(r.ctx)
		done = inBackground(func() { isOpError(r, next.Shutdown(ctx), context.Canceled) })
		r.until(&next.end, func() bool { return p.timing })
		cancel()
		<-done
	})
}

func TestWhatAClosedServerNeverSentIsAnExactGap(t *testing.T) {
	r := newRig(t, "tcp")
	p := r.topic(r.server, topiclog.MinSize)
	f := r.subscribe(r.connect(), Lossy)
	p.publish(1000, 100)
	require.NoError(t, r.server.Close())
	var err error
	for f.due < 1000 {
		_, err = f.Next(r.ctx)
		gap, isGap := asGap(err)
		require.True(t, isGap || err == nil, err)
		f.due += max(gap.Missed, 1)
	}
	assert.EqualValues(t, 1000, f.due)
}

func TestASubscriptionLeavesOldServersThatNeverFinish(t *testing.T) {
	onEach(t, func(r *rig) {
		r.withParams(volley.WithParam("failure_timeout", "1h"))
		p := r.topic(r.server, topiclog.MinSize)
		c, server := r.connect(), r.server
		f := r.subscribe(c, Reliable)
		for range 2 {
			server.engine.Do(server.drain) // and it gets no further, as if it were stopped
			server = r.newServer()
			next := r.topic(server, topiclog.MinSize)
			r.listen(server)
			next.untilSubscribers(1)
		}
		timeOut := func() { // in place of the clock
			r.until(&c.end, func() bool { return f.waiting && f.silence.source == f.source && f.silence.count == f.reader.Count })
			c.engine.Do(func() {
				f.leaveAt = time.Time{}
				f.wake()
			})
		}

		for range 3 { // a server that still publishes is not left
			done := inBackground(func() { f.readTo(f.due + 1) })
			r.until(&c.end, func() bool { return f.waiting })
			p.publish(1, 100)
			<-done
			f.leaveAt = time.Time{}
		}
		assert.Empty(r, f.gaps)
		for range 2 {
			done := inBackground(timeOut)
			assert.Equal(r, GapError{Restarted: true}, f.expectGap())
			<-done
		}
		assert.Equal(r, server.id, f.source.server)
	})
}

func TestLatestGetsATopicsLastMessageWhileOthersDelayShutdown(t *testing.T) {
	r := newRig(t, "tcp")
	p := r.topic(r.server, topiclog.MinSize)
	c := r.connect()
	f, slow := r.subscribe(c, Latest), r.subscribe(c, Reliable)
	read := inBackground(func() { f.readTo(2) })
	f.untilWaiting()
	r.until(&r.server.end, func() bool { return len(p.idle) == 2 })
	thaw := r.freeze(&c.end) // so that both arrive in one poll
	p.publish(2, 100)
	shutDown := inBackground(func() { assert.NoError(t, r.server.Shutdown(r.ctx)) })
	r.until(&r.server.end, func() bool { return p.ended && p.subscribers[0].next.Count == 2 })
	thaw()
	<-read
	slow.readTo(2)
	<-shutDown
	assert.Empty(t, slow.gaps)
}

// A hookedContext calls a function at each Err.
type hookedContext struct {
	context.Context
	hook func()
}

func (c hookedContext) Err() error {
	c.hook()
	return nil
}

func TestAPublisherThatRacesWithCloseChangesNoHeldMessage(t *testing.T) {
	r := onOne(t)
	p := r.topic(r.server, topiclog.MinSize)
	f := r.subscribe(r.connect(), Reliable)
	p.publish(3, 1024)
	held, calls := f.next(), 0
	err := p.Publish(hookedContext{r.ctx, func() {
		calls++
		if calls == 2 { // it has just found the topic open
			require.NoError(t, r.server.Close())
			p.untilSubscribers(0)
		}
	}}, make([]byte, 1024))
	assert.True(t, err != nil || f.log == nil)
	assert.Equal(t, numbered(make([]byte, 1024), 0), held)
}

func TestASlowCallDoesNotKeepSubscribersFromTheNextServer(t *testing.T) {
	r := onOne(t)
	r.withParams(volley.WithParam("failure_timeout", "1s"))
	old, gate, c := r.topic(r.server, topiclog.MinSize), r.gate(r.server, "block"), r.connect()
	f, call := r.subscribe(c, Reliable), start(r.ctx, c, "block", nil)
	<-gate.entered
	old.publish(1, 100)
	shutDown := inBackground(func() { assert.NoError(t, r.server.Shutdown(r.ctx)) })
	r.until(&c.end, func() bool { return f.source.notices >= 2 }) // so it does not take the server for stopped meanwhile
	r.until(&r.server.end, func() bool { return old.ended })
	isOpError(t, old.try(r.ctx, 100), volley.ErrClosed)
	next := r.newServer()
	r.topic(next, topiclog.MinSize)
	r.listen(next)
	f.readTo(1)
	assert.Equal(t, GapError{Restarted: true}, f.expectGap())
	gate.open()
	require.NoError(t, <-call)
	<-shutDown
}

func TestTheNextServerWaitsForASubscriberThatIsReadingTheLastOnesBacklog(t *testing.T) {
	onEach(t, func(r *rig) {
		r.withParams(volley.WithParam("failure_timeout", "1h"))
		old := r.topic(r.server, 64<<10)
		f := r.subscribe(r.connect(), Reliable)
		old.publish(5, 100)
		shutDown := inBackground(func() { assert.NoError(r, r.server.Shutdown(r.ctx)) })
		r.until(&r.server.end, func() bool { return old.ended })
		next := r.newServer()
		p := r.topic(next, topiclog.MinSize)
		r.listen(next)
		r.until(&f.client.end, func() bool { return len(f.pending) == 1 })
		published := p.start(100, 100)
		for range 3 {
			for range stallLooks { // in place of the timer
				p.untilBlocked()
				p.engine.Do(p.lookForStalls)
			}
			f.next()
			r.until(&next.end, func() bool { return p.subscribers[0].stall.looks == 0 })
		}

		p.Allow() // and a subscription that is waiting its turn is no later one
		p.abortSession()
		f.readTo(5)
		<-shutDown
		gap := f.expectGap()
		assert.True(r, gap.Restarted)
		f.readTo(100)
		<-published
		assert.Zero(r, r.serving.Stats().Servers[0].Topics["t"].PassedOver)
	})
}
