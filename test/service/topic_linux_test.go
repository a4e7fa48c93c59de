package service_test

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/actors"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/service"
)

// onTransports is onRoutes with one kind of address for each, since that matters only to the meeting.
func onTransports(t *testing.T, test func(*testing.T, *scene), transports ...string) {
	onSome(t, slices.DeleteFunc(slices.Clone(routes), func(r route) bool { return (r.transport == "shm") != (r.address == "path") }), test, transports)
}

func (s *scene) newPublisher(adjust ...func(*exec.Cmd)) *actors.Actor {
	s.t.Helper()
	return s.Start(adjust...).Offer().Serve(s.place)
}

// followers have each policy, and a process each.
func (s *scene) followers(server *actors.Actor) (all []*actors.Subscription) {
	s.t.Helper()
	for _, policy := range actors.Policies {
		all = append(all, s.newClient().Subscribe(server, policy).Follow())
	}
	return all
}

// requireCaughtUp also checks that the Reliable ones have missed nothing.
func (s *scene) requireCaughtUp(server *actors.Actor, count uint64, followers ...*actors.Subscription) {
	s.t.Helper()
	for _, f := range followers {
		tally := f.Await(server, count)
		require.Equal(s.t, count, tally.Due, f)
		if f.Policy == service.Reliable {
			require.Zero(s.t, tally.Missed, f)
		}
	}
}

const laps = 4 * actors.Lap

func TestAStoppedReliableSubscriberIsPassedOver(t *testing.T) {
	onTransports(t, func(t *testing.T, s *scene) {
		timeout := 2 * time.Second
		if s.transport == "verbs" { // whose links must outlast an emulator's stalls
			timeout = 10 * time.Second
		}
		server := s.newPublisher(harness.Env(fmt.Sprint("VOLLEY_FAILURE_TIMEOUT=", timeout)))
		server.ExpectStderr(actors.PassOverWarning)
		others := s.followers(server)
		victim := s.newClient().Subscribe(server, service.Reliable)
		before := server.Usage()
		server.Publish(actors.Burst{Messages: 3, Length: 9000}).OK()
		victim.ReadTo(server, 2)
		victim.Client.Stop()

		began := time.Now()
		server.Publish(actors.Burst{Messages: laps}).OK()
		require.GreaterOrEqual(t, time.Since(began), timeout)
		require.EqualValues(t, 1, server.Topic().PassedOver)
		s.requireCaughtUp(server, 3+laps, others...)

		victim.Client.Resume()
		tally := victim.ReadTo(server, 3+laps) // which first checks the message that it has held
		require.Equal(t, 1, tally.Gaps)
		if s.transport == "shm" { // otherwise it may first read what was on its way
			require.EqualValues(t, laps, tally.Missed)
		}

		// It paces the publisher again.
		burst := server.Publish(actors.Burst{Messages: laps})
		server.AwaitHeldBack()
		require.Equal(t, tally.Missed, victim.ReadTo(server, 3+2*laps).Missed)
		burst.OK()
		s.requireCaughtUp(server, 3+2*laps, others...)
		server.AwaitUsage(before)
	})
}

// The scene's failure_timeout outlasts the watchdog, but not on verbs, where only that tells of a death.
func TestAKilledReliableSubscriberIsPassedOverAtOnce(t *testing.T) {
	onRoutes(t, func(_ *testing.T, s *scene) {
		server := s.newPublisher()
		if s.transport == "verbs" {
			server.ExpectStderr(actors.PassOverWarning + "?")
		}
		other, victim := s.newClient().Subscribe(server, service.Reliable).Follow(), s.newClient().Subscribe(server, service.Reliable)
		burst := server.Publish(actors.Burst{Messages: laps})
		victim.ReadTo(server, 1)
		server.AwaitHeldBack()
		victim.Client.Kill()
		burst.OK()
		s.requireCaughtUp(server, laps, other)
		server.AwaitSubscribers(1)
	})
}

func TestStoppedLossyAndLatestSubscribersHoldNobodyBack(t *testing.T) {
	onTransports(t, func(t *testing.T, s *scene) {
		server := s.newPublisher()
		followers := s.followers(server)
		holder := s.newClient()
		holding := []*actors.Subscription{holder.Subscribe(server, service.Lossy), holder.Subscribe(server, service.Latest)}
		server.Publish(actors.Burst{Messages: 1, Length: 9000}).OK()
		s.requireCaughtUp(server, 1, followers...)
		for _, h := range holding {
			h.ReadTo(server, 1)
		}
		stopped := []*actors.Actor{followers[1].Client, followers[2].Client, holder}
		for _, client := range stopped {
			client.Stop()
		}
		server.Publish(actors.Burst{Messages: laps}).OK()
		s.requireCaughtUp(server, 1+laps, followers[0])
		for _, client := range stopped {
			client.Resume()
		}
		s.requireCaughtUp(server, 1+laps, followers...)
		assert.Positive(t, followers[1].From(server).Missed)
		assert.LessOrEqual(t, followers[2].From(server).Received, uint64(3), "the first, the answer to its request, and the newest")
		assert.Positive(t, holding[0].ReadTo(server, 1+laps).Missed)
		assert.EqualValues(t, 2, holding[1].ReadTo(server, 1+laps).Received)
	})
}

func TestAPublisherIsKilledInMidMessage(t *testing.T) {
	onTransports(t, func(t *testing.T, s *scene) {
		const unread, count = 20, actors.Lap + 20
		server := s.newPublisher()
		followers := s.followers(server)
		late := s.newClient().Subscribe(server, service.Reliable).Follow()
		server.Publish(actors.Burst{Messages: count - unread}).OK() // so that the half lies over older messages
		late.Await(server, count-unread)
		late.Client.Stop()
		server.Publish(actors.Burst{Messages: unread, Length: 1000}).OK()
		server.PublishHalf()
		s.requireCaughtUp(server, count, followers...)
		server.Kill()

		next := s.Start().Offer()
		next.Publish(actors.Burst{Messages: 5, Length: 1000}).OK()
		next.Serve(s.place)
		late.Client.Resume()
		for _, f := range append(followers, late) {
			tally := f.Await(next, 5)
			require.Len(t, f.Tallies(), 2, f)
			if f.Policy != service.Latest {
				require.EqualValues(t, 5, tally.Received, f)
			}
			if f == late && s.transport != "shm" { // what was on its way may be lost
				require.LessOrEqual(t, f.From(server).Due, uint64(count))
			} else {
				s.requireCaughtUp(server, count, f)
			}
		}
	})
}

func TestAnUpgradeLosesAReliableSubscriberNothing(t *testing.T) {
	onTransports(t, func(t *testing.T, s *scene) {
		old := s.newPublisher()
		followers, slow := s.followers(old), s.newClient().Subscribe(old, service.Reliable)
		stream := old.Publish(actors.Burst{})
		slow.ReadTo(old, actors.Lap)
		s.Await("the log has more", func() bool { return old.Topic().Count > actors.Lap })
		next := s.Start().Offer()
		listen, shutdown := next.Succeed(s.place), old.Shutdown(0)
		listen.OK()
		stream.OK()
		old.AwaitHeldBack()
		require.False(t, shutdown.Done(), "Shutdown has not waited for a subscriber")
		followers = append(followers, slow.Follow())
		shutdown.OK()
		count := old.Topic().Count
		old.Exit()
		next.AwaitSubscribers(len(followers))
		next.Publish(actors.Burst{Messages: laps}).OK()
		s.requireCaughtUp(next, laps, followers...)
		s.requireCaughtUp(old, count, followers[0], slow)
		require.Zero(t, slow.From(next).First)
	})
}

// A subscriber does not wait for an old server for ever, so that must stop taking messages first.
func TestASlowCallInAnUpgradeLosesASubscriberNothing(t *testing.T) {
	onTransports(t, func(t *testing.T, s *scene) {
		timeout := harness.Env("VOLLEY_FAILURE_TIMEOUT=2s")
		old, next, client := s.newPublisher(timeout), s.Start(timeout).Offer(), s.Start(timeout)
		client.Dial(s.place)
		follower := client.Subscribe(old, service.Reliable).Follow()
		stream, slow := old.Publish(actors.Burst{Pauses: true}), client.Hold(actors.Spec{})
		next.Publish(actors.Burst{Messages: 1}).OK()
		listen, shutdown := next.Succeed(s.place), old.Shutdown(0)
		listen.OK()
		follower.Await(next, 1)
		slow.Release()
		slow.AnsweredBy(old)
		shutdown.OK()
		stream.OK()
		tally := follower.From(old)
		require.Equal(t, old.Topic().Count, tally.Received, "%+v", tally)
	}, "shm", "tcp")
}

func TestSubscribersLeaveNothingBehind(t *testing.T) {
	onTransports(t, func(t *testing.T, s *scene) {
		server, steady := s.newPublisher(), s.newClient()
		if s.transport == "verbs" {
			server.ExpectStderr(actors.PassOverWarning + "*")
		}
		witness := steady.Subscribe(server, service.Reliable).Follow()
		server.Publish(actors.Burst{Messages: actors.Lap}).OK()
		witness.Await(server, actors.Lap)
		serverBefore, steadyBefore := server.Usage(), steady.Usage()

		stream := server.Publish(actors.Burst{Pauses: true})
		visit := func(client *actors.Actor) (all []*actors.Subscription) {
			for _, policy := range actors.Policies {
				all = append(all, client.Subscribe(server, policy).Follow())
			}
			count := server.Topic().Count + 100
			for _, f := range all {
				f.Await(server, count)
			}
			return all
		}
		for range repeats(1) {
			for _, leave := range []func(*actors.Actor){(*actors.Actor).CloseClient, (*actors.Actor).Exit, (*actors.Actor).Kill} {
				client := s.newClient()
				visit(client)
				require.NotEqual(t, serverBefore, server.Usage())
				leave(client)
				for _, f := range visit(steady) {
					f.Close()
				}
			}
		}
		server.StopLoad()
		stream.OK()
		s.requireCaughtUp(server, server.Topic().Count, witness)
		server.AwaitSubscribers(1)
		server.AwaitUsage(serverBefore)
		steady.AwaitUsage(steadyBefore)
	})
}

func TestATopicBetweenContainers(t *testing.T) {
	inContainers(t, func(t *testing.T, s *scene) {
		server, client := s.contain(serverUser).Offer().Serve(s.place), s.contain(otherUser)
		require.Equal(t, s.transport, client.Dial(s.place))
		var followers []*actors.Subscription
		for _, policy := range actors.Policies {
			followers = append(followers, client.Subscribe(server, policy).Follow())
		}
		maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", client.PID()))
		require.NoError(t, err)
		require.Equal(t, s.transport == "shm", regexp.MustCompile(` r--s .*volley-topic`).Match(maps), "whether the log is mapped")
		server.Publish(actors.Burst{Messages: laps}).OK()
		s.requireCaughtUp(server, laps, followers...)

		// Neither can see the other's process, but each learns of its death.
		server.Kill()
		server = s.contain(otherUser - 1).Offer().Serve(s.place)
		server.Publish(actors.Burst{Messages: 1}).OK()
		s.requireCaughtUp(server, 1, followers...)
		client.Stop()
		burst := server.Publish(actors.Burst{Messages: laps})
		server.AwaitHeldBack()
		client.Kill()
		burst.OK()
	})
}
