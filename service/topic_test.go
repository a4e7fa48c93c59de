package service

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/sys/race"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/service/internal/topiclog"
	"github.com/volley/volley/service/internal/wire"
)

func TestServiceProtocolVersion1(t *testing.T) { assert.Equal(t, []Policy{1, 2, 3}, policies) }

func TestEveryPolicyKeepsItsPromiseUnderAStream(t *testing.T) {
	for _, wait := range []string{"adaptive", "park"} {
		t.Run(wait, func(t *testing.T) {
			onEach(t, func(r *rig) {
				r.withParams(volley.WithParam("wait", wait))
				r.listen(r.server)
				p, random := r.topic(r.server, 300_001), rand.New(rand.NewPCG(1, 2))
				const messages = 8000
				var readers sync.WaitGroup
				for range 3 {
					c := r.dial()
					for _, policy := range policies {
						f := r.subscribe(c, policy)
						readers.Go(func() {
							f.readTo(messages)
							assert.True(r, policy == Lossy || len(f.gaps) == 0, "%v has gaps", policy)
						})
					}
				}
				for range messages {
					p.publish(1, 12+random.IntN(min(1<<random.IntN(18), p.longest-11)))
				}
				readers.Wait()
			})
		})
	}
}

func TestEachLoneMessageWakesEverySubscriber(t *testing.T) {
	onEachPolicy(t, func(r *rig, policy Policy) {
		r.withParams(volley.WithParam("wait", "park"))
		r.listen(r.server)
		p := r.topic(r.server, 4<<20)
		const subscribers, rounds, burst = 2 * alwaysWatched, 20, promisedLooks/alwaysWatched + 300
		var followers []*follower
		for range subscribers {
			followers = append(followers, r.subscribe(r.dial(), policy))
		}
		for round := range rounds {
			messages := 1
			if round%8 == 7 { // so that some are no longer watched, and the relays stream
				messages = burst
			}
			var readers sync.WaitGroup
			for _, f := range followers {
				goal := p.count + uint64(messages)
				readers.Go(func() { f.readTo(goal) })
				if messages == 1 && round%2 == 0 {
					f.untilWaiting()
				}
			}
			p.publish(messages, 64)
			readers.Wait()
		}
	})
}

func TestMessagesOfEveryLengthComeWhole(t *testing.T) {
	onEachPolicy(t, func(r *rig, policy Policy) {
		p := r.topic(r.server, 8<<20)
		f := r.subscribe(r.connect(), policy)
		for _, length := range []int{0, 1, 7, 8, 9, 4095, 4096, chunkSize - 8, chunkSize, 70_001, 2 << 20, 0, 2 << 20, 2 << 20, 2<<20 - 1, 2 << 20, 3} {
			sent := pattern(length)
			require.NoError(r, p.Publish(r.ctx, sent))
			got, err := f.Next(r.ctx)
			require.NoError(r, err)
			require.True(r, slices.Equal(sent, got), "%d bytes came as %d", length, len(got))
		}
	})
}

func TestASubscriptionStartsWithTheNextMessageOrTheLatest(t *testing.T) {
	onEachPolicy(t, func(r *rig, policy Policy) {
		p := r.topic(r.server, topiclog.MinSize)
		p.publish(500, 20)
		f := r.subscribe(r.connect(), policy)
		f.due = 500
		if policy == Latest {
			f.due = 499
			assert.EqualValues(r, 499, numberOf(r, f.next()))
		}
		p.publish(1, 20)
		assert.EqualValues(r, 500, numberOf(r, f.next()))
		assert.Empty(r, f.gaps)
	})
}

func TestLatestGetsTheNewestAndNothingTwice(t *testing.T) {
	onEach(t, func(r *rig) {
		p := r.topic(r.server, topiclog.MinSize)
		f := r.subscribe(r.connect(), Latest)
		for _, burst := range []int{1, 2, 3, 1000, 1, 50} {
			ctx, cancel := context.WithCancel(r.ctx)
			done := inBackground(func() {
				_, err := f.Next(ctx)
				isOpError(r, err, context.Canceled)
			})
			f.untilWaiting()
			cancel()
			<-done
			p.publish(burst, 40)
			assert.Equal(r, p.count-1, numberOf(r, f.next()))
		}
		assert.Empty(r, f.gaps)
	})
}

func TestLatestSettlesForAnEarlierAnswerWhenItsTimeIsUp(t *testing.T) {
	r := newRig(t, "tcp")
	p := r.topic(r.server, topiclog.MinSize)
	f := r.subscribe(r.connect(), Latest)
	nextUntilWaiting := func() (message []byte, err error) {
		ctx, cancel := context.WithCancel(r.ctx)
		done := inBackground(func() { message, err = f.Next(ctx) })
		f.untilWaiting()
		cancel()
		<-done
		return message, err
	}
	_, err := nextUntilWaiting()
	isOpError(t, err, context.Canceled)
	p.publish(1, 20)
	r.until(&f.client.end, func() bool { return f.source.runs.Len() > 0 })
	thaw := r.freeze(&r.server.end)
	message, err := nextUntilWaiting()
	require.NoError(t, err)
	assert.Zero(t, numberOf(t, message))
	thaw()
	p.publish(1, 20)
	assert.EqualValues(t, 1, numberOf(t, f.next()))
}

func TestLossyIsToldExactlyWhatItMissed(t *testing.T) {
	onEach(t, func(r *rig) {
		p := r.topic(r.server, topiclog.MinSize)
		f := r.subscribe(r.connect(), Lossy)
		p.publish(1, 100)
		held := f.next()
		for range 3 {
			before := slices.Clone(held)
			p.publish(1000, 100)
			assert.Equal(r, before, held)
			for f.gaps = nil; f.due < p.count && held != nil; {
				held = f.next()
			}
			assert.NotEmpty(r, f.gaps)
		}
	})
}

func TestASlowLossySubscriberGetsAMessageAfterEachGap(t *testing.T) {
	r := onOne(t)
	p := r.topic(r.server, topiclog.MinSize)
	f := r.subscribe(r.connect(), Lossy)
	for range 200 {
		p.publish(100, 100)
		if _, err := f.Next(r.ctx); err != nil {
			p.publish(100, 100)
			_, err = f.Next(r.ctx)
			require.NoError(t, err)
		}
	}
}

func TestReliableHoldsThePublisherBackByAWholeLog(t *testing.T) {
	for _, wait := range []string{"adaptive", "park", "spin"} {
		t.Run(wait, func(t *testing.T) {
			onEach(t, func(r *rig) {
				r.withParams(volley.WithParam("wait", wait))
				const size, length = 64 << 10, 120
				const fit = size/(length+8) - 1
				p := r.topic(r.server, size)
				f := r.subscribe(r.connect(), Reliable)
				p.publish(fit, length)

				ctx, cancel := context.WithCancel(r.ctx)
				done := inBackground(func() { isOpError(r, p.try(ctx, length), context.Canceled) })
				p.untilBlocked()
				assert.Len(r, r.serving.Stats().Servers[0].Topics["t"].HeldBackBy, 1)
				cancel()
				<-done

				f.next()
				for range 3 { // each message that it gives back makes room for one
					done = p.start(1, length)
					f.next()
					<-done
				}
				f.readTo(fit + 3)
				assert.Empty(r, f.gaps)
			})
		})
	}
}

func TestAReliableSubscriberThatHasStoppedIsPassedOverAndKeepsItsMessage(t *testing.T) {
	onEach(t, func(r *rig) {
		r.withParams(volley.WithParam("failure_timeout", "1s"))
		r.listen(r.server)
		p := r.topic(r.server, 16<<10)
		stopped, late := r.subscribe(r.dial(), Reliable), r.subscribe(r.dial(), Latest)
		var readers sync.WaitGroup
		for _, policy := range policies {
			f := r.subscribe(r.dial(), policy)
			readers.Go(func() {
				f.readTo(1001)
				assert.True(r, policy == Lossy || len(f.gaps) == 0, "%v has gaps", policy)
			})
		}
		p.publish(1, 1000)
		held := stopped.next()
		p.publish(1000, 1000)
		readers.Wait()
		assert.Equal(r, numbered(make([]byte, 1000), 0), held)
		assert.EqualValues(r, 1000, numberOf(r, late.next()))
		assert.EqualValues(r, 1, r.serving.Stats().Servers[0].Topics["t"].PassedOver)

		r.until(&stopped.client.end, stopped.source.isStale)
		assert.Equal(r, GapError{Missed: 999}, stopped.expectGap())
		r.until(&r.server.end, func() bool { return len(p.pacers) == 2 })
	})
}

func TestStallsAreCountedOnlyWhileASubscriberHoldsBackAndDoesNotRead(t *testing.T) {
	onEach(t, func(r *rig) {
		r.withParams(volley.WithParam("failure_timeout", "1h"))
		p := r.topic(r.server, topiclog.MinSize)
		f := r.subscribe(r.connect(), Reliable)
		look := func(times int) { // in place of the timer
			for range times {
				p.untilBlocked()
				p.engine.Do(p.lookForStalls)
			}
		}
		p.publish(30, 120)
		for range 3 * stallLooks {
			p.engine.Do(p.lookForStalls)
		}
		f.next()
		done := p.start(1, 1024)
		for range 3 {
			f.next()
			r.until(&r.server.end, func() bool { return p.subscribers[0].cursor.Count.Load() == f.due })
			look(stallLooks)
		}
		p.untilBlocked()
		look(1)
		<-done
		r.until(&f.client.end, f.source.isStale)
		assert.Equal(r, GapError{Missed: 26}, f.expectGap())
		f.readTo(31)
	})
}

func TestALongMessageIsNotStarvedByShortOnes(t *testing.T) {
	r := onOne(t)
	p := r.topic(r.server, 64<<10)
	s := r.subscribe(r.connect(), Reliable)
	ctx, cancel := context.WithCancel(r.ctx)
	var publishers sync.WaitGroup
	for range 3 {
		publishers.Go(func() {
			for ctx.Err() == nil {
				_ = p.Publish(ctx, make([]byte, 100))
			}
		})
	}
	p.untilBlocked()
	publishers.Go(func() { assert.NoError(t, p.Publish(ctx, make([]byte, p.longest))) })
	r.until(&r.server.end, func() bool { return len(p.roomier.waiters) == 4 })
	for read := 0; ; read++ {
		message, err := s.Next(r.ctx)
		require.NoError(t, err)
		require.Less(t, read, 2*(64<<10)/100)
		if len(message) == p.longest {
			break
		}
	}
	cancel()
	publishers.Wait()
}

func TestManyGoroutinesPublishInTheirOwnOrder(t *testing.T) {
	onEach(t, func(r *rig) {
		const goroutines, each = 16, 500
		p := r.topic(r.server, topiclog.MinSize)
		s := r.subscribe(r.connect(), Reliable)
		done := inBackground(func() {
			testenv.Together(goroutines, func(g int) error {
				message := make([]byte, 12+60*g)
				for i := range each {
					assert.NoError(r, p.Publish(r.ctx, numbered(message, uint64(g<<32|i))))
				}
				return nil
			})
		})
		var due [goroutines]uint32
		for range goroutines * each {
			message, err := s.Next(r.ctx)
			require.NoError(r, err)
			number := numberOf(r, message)
			require.Equal(r, due[number>>32], uint32(number))
			due[number>>32]++
		}
		<-done
	})
}

func TestAPanicInFillPublishesNothing(t *testing.T) {
	onEach(t, func(r *rig) {
		p := r.topic(r.server, topiclog.MinSize)
		f := r.subscribe(r.connect(), Reliable)
		for range 100 {
			assert.PanicsWithValue(r, "half", func() {
				_ = p.PublishFunc(r.ctx, 200, func(message []byte) {
					for i := 0; i < len(message); i += 8 { // each word passes for the record after the next
						binary.LittleEndian.PutUint64(message[i:], (p.count+1)<<32|17)
					}
					panic("half")
				})
			})
			p.publish(1, 16)
			f.readTo(p.count)
		}
		assert.Empty(r, f.gaps)
	})
}

func TestAnEndedContextPublishesAndTakesNothing(t *testing.T) {
	onEachPolicy(t, func(r *rig, policy Policy) {
		p := r.topic(r.server, topiclog.MinSize)
		f := r.subscribe(r.connect(), policy)
		ended, cancel := context.WithCancel(r.ctx)
		cancel()
		for range 2 {
			isOpError(r, p.try(ended, 20), context.Canceled)
			isOpError(r, p.Publish(ended, nil), context.Canceled)
			p.publish(1, 20)
			_, err := f.Next(ended)
			isOpError(r, err, context.Canceled)
			assert.Equal(r, p.count-1, numberOf(r, f.next()))
		}
	})
}

func TestSubscribeReturnsWhenItsContextEndsWhateverTheServerDoes(t *testing.T) {
	onEach(t, func(r *rig) {
		p := r.topic(r.server, topiclog.MinSize)
		c := r.connect()
		thaw := r.freeze(&r.server.end)
		for range 2 * wire.MaxUnanswered {
			ctx, cancel := context.WithTimeout(r.ctx, time.Millisecond)
			_, err := c.Subscribe(ctx, "t", Reliable)
			cancel()
			isOpError(r, err, context.DeadlineExceeded)
		}
		thaw()
		f := r.subscribe(c, Reliable)
		p.untilSubscribers(1)
		done := p.start(200, 100)
		f.readTo(200)
		<-done
		r.until(&c.end, func() bool { return len(c.current.feeds) == 1 && c.current.unanswered == 0 })
	})
}

func TestBadTopicsAndMessagesGetClearErrors(t *testing.T) {
	onEach(t, func(r *rig) {
		for _, size := range []int{-1, 0, topiclog.MinSize - 1, topiclog.MaxSize + 1, 1 << 62} {
			_, err := r.server.Topic("t", size)
			isOpError(r, err, volley.ErrInvalid)
			assert.ErrorContains(r, err, "a log has 4096 to 1073741824 bytes")
		}
		p := r.topic(r.server, 10_003)
		for _, name := range []string{"", "t", strings.Repeat("n", 256)} {
			assert.Panics(r, func() { _, _ = r.server.Topic(name, 1<<20) })
		}
		assert.NoError(r, p.try(r.ctx, 2500))
		err := p.Publish(r.ctx, make([]byte, 2501))
		isOpError(r, err, ErrTooLong)
		assert.ErrorContains(r, err, "it has 2501 bytes, and a quarter of the log is 2500")
		isOpError(r, p.try(r.ctx, -1), volley.ErrInvalid)
		isOpError(r, p.PublishFunc(r.ctx, 1, nil), volley.ErrInvalid)

		c := r.connect()
		for _, policy := range []Policy{0, -1, Latest + 1, 257} {
			_, err := c.Subscribe(r.ctx, "t", policy)
			isOpError(r, err, volley.ErrInvalid)
			assert.Panics(r, func() { p.Allow(policy) })
		}
		_, err = c.Subscribe(r.ctx, "", Lossy)
		isOpError(r, err, volley.ErrInvalid)
		_, err = c.Subscribe(r.ctx, "echo", Lossy)
		isOpError(r, err, ErrNotFound)
		assert.ErrorContains(r, err, `"echo" at unix:`)

		require.NoError(r, r.server.Close())
		isOpError(r, p.Publish(r.ctx, nil), volley.ErrClosed)
		_, err = r.server.Topic("later", 1<<20)
		isOpError(r, err, volley.ErrClosed)
		require.NoError(r, c.Close())
		_, err = c.Subscribe(r.ctx, "t", Lossy)
		isOpError(r, err, volley.ErrClosed)
	})
}

func TestAllowLimitsOnlyLaterSubscriptions(t *testing.T) {
	onEach(t, func(r *rig) {
		p := r.topic(r.server, topiclog.MinSize)
		c := r.connect()
		earlier := r.subscribe(c, Reliable)
		p.Allow(Lossy, Latest)
		_, err := c.Subscribe(r.ctx, "t", Reliable)
		isOpError(r, err, ErrRefused)
		assert.ErrorContains(r, err, "does not allow Reliable")
		r.subscribe(c, Lossy)

		other := r.dial()
		r.subscribe(other, Latest)
		p.Allow(Reliable)
		r.subscribe(other, Reliable)
		p.Allow()
		other.engine.Do(func() { other.current.link.Abort() }) // so the log moves, and the earlier one must ask for it
		done := p.start(200, 100)
		earlier.readTo(200)
		<-done
		assert.Empty(r, earlier.gaps)
	})
}

func TestSubscriptionsAreLimited(t *testing.T) {
	onEach(t, func(r *rig) {
		p := r.topic(r.server, topiclog.MinSize)
		c := r.connect()
		followers := make([]*follower, wire.MaxSubscriptions)
		testenv.Together(len(followers), func(i int) error {
			followers[i] = r.subscribe(c, policies[i%3])
			return nil
		})
		_, err := c.Subscribe(r.ctx, "t", Lossy)
		isOpError(r, err, ErrTooLong)
		require.NoError(r, followers[0].Close())
		followers[0] = r.subscribe(c, Lossy)
		done := p.start(100, 100)
		testenv.Together(len(followers), func(i int) error {
			assert.Equal(r, r.btl == "shm", followers[i].log != nil)
			followers[i].readTo(100)
			return nil
		})
		<-done

		p.engine.Do(func() { r.server.subscribers = maxSubscribers })
		_, err = r.dial().Subscribe(r.ctx, "t", Lossy)
		isOpError(r, err, ErrTooLong)
		assert.ErrorContains(r, err, "a server may have 32768")
	})
}

func TestSubscribersAreDescribed(t *testing.T) {
	host, err := os.Hostname()
	require.NoError(t, err)
	onEach(t, func(r *rig) {
		p := r.topic(r.server, 1<<20)
		first := r.subscribe(r.connect(), Reliable)
		r.address = "127.0.0.1:0"
		c := r.connect()
		second, third := r.subscribe(c, Lossy), r.subscribe(c, Latest)
		p.publish(10, 20)
		assert.Equal(r, []Subscriber{{host, Reliable, 10}, {"127.0.0.1", Lossy, 10}, {"127.0.0.1", Latest, 10}}, p.Subscribers())
		first.readTo(3)
		second.readTo(9)
		third.next()
		for i, count := range []uint64{3, 9, 10} {
			r.until(&r.server.end, func() bool { return p.subscribers[i].cursor.Count.Load() == count })
		}
		assert.Equal(r, []Subscriber{{host, Reliable, 7}, {"127.0.0.1", Lossy, 1}, {"127.0.0.1", Latest, 0}}, p.Subscribers())
		assert.Equal(r, volley.TopicStats{Published: 10, Subscribers: 3}, r.serving.Stats().Servers[0].Topics["t"])
		assert.Equal(r, 2, r.calling.Stats().Clients[1].Subscriptions)

		require.NoError(r, first.Close())
		require.NoError(r, c.Close())
		p.untilSubscribers(0)
		r.serving.ResetStats()
		assert.Zero(r, r.serving.Stats().Servers[0].Topics["t"])
	}, secret)
}

func TestAMessageAllocatesNothing(t *testing.T) {
	if race.Enabled {
		t.Skip("the race detector empties pools at random")
	}
	onEachPolicy(t, func(r *rig, policy Policy) {
		p := r.topic(r.server, 1<<20)
		s := r.subscribe(r.connect(), policy)
		for _, length := range []int{64, 5000, 100 << 10} {
			message := make([]byte, length)
			assert.Zero(r, testing.AllocsPerRun(300, func() {
				failed := p.Publish(r.ctx, message) != nil || p.PublishFunc(r.ctx, length, func(m []byte) { copy(m, message) }) != nil
				_, err := s.Next(r.ctx)
				if policy != Latest && err == nil {
					_, err = s.Next(r.ctx)
				}
				if failed || err != nil {
					r.FailNow()
				}
			}), length)
		}
	})
}
