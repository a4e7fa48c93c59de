package chaos_test

import (
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/actors"
	"github.com/volley/volley/service"
)

// This file has the topic of a serviceRound. Each subscriber checks its messages, and the round checks the reason for each gap.

// A subscription remembers what the last audit saw.
type subscription struct {
	*actors.Subscription
	servers int
	missed  uint64
}

// startStream does nothing if the server has one.
func (r *serviceRound) startStream() {
	if r.stream == nil {
		r.stream = r.server.Publish(actors.Burst{Pauses: true})
	}
}

func (r *serviceRound) subscribe(client int, policy service.Policy) {
	s := r.clients[client].Subscribe(r.server, policy)
	if r.random.IntN(3) == 0 {
		s.Dawdle()
	} else {
		s.Follow()
	}
	r.subscriptions[client] = append(r.subscriptions[client], &subscription{Subscription: s, servers: 1})
}

// churn replaces a subscription.
func (r *serviceRound) churn() {
	client, i := r.random.IntN(serviceClients), r.random.IntN(2)
	r.subscriptions[client][i].Close()
	r.subscriptions[client] = slices.Delete(r.subscriptions[client], i, i+1)
	r.subscribe(client, pick(r.random, actors.Policies...))
}

// awaitLaps returns once the publisher has gone round its log, for which it must pass over a stopped Reliable subscriber.
func (r *serviceRound) awaitLaps(server *actors.Actor) {
	enough := server.Topic().Count + 3*actors.Lap
	r.stage.Await("the topic goes on", func() bool { return server.Topic().Count > enough })
}

// auditTopic waits for every subscription to get new messages. final counts those of an old server that has shut down.
func (r *serviceRound) auditTopic(e episode, old *actors.Actor, final uint64) {
	enough := r.server.Topic().Count + 100
	for client, subscriptions := range r.subscriptions {
		for _, s := range subscriptions {
			s.Await(r.server, enough)
			tallies, missed := s.Tallies(), uint64(0)
			for _, tally := range tallies {
				missed += tally.Missed
			}
			isNew := e.Blow == clientKilled && client == e.Lost
			if old != r.server {
				s.servers++
			}
			require.Len(r.t, tallies, s.servers, "the servers of %v, in %+v", s, e)
			if s.Policy == service.Reliable && (isNew || !e.mayMiss(client)) {
				require.Equal(r.t, s.missed, missed, "what %v has missed, in %+v: %+v", s, e, tallies)
				if last := s.From(old); final > 0 && last.Received > 0 {
					require.Equal(r.t, final, last.Due, "what %v has had of the old server, in %+v", s, e)
				}
			}
			s.missed = missed
		}
	}
}

func (r *serviceRound) finishTopic() {
	r.server.StopLoad()
	r.stream.OK()
	count, all := r.server.Topic().Count, slices.Concat(r.subscriptions[:]...)
	for _, s := range all {
		require.Equal(r.t, count, s.Await(r.server, count).Due, s)
	}
	r.stage.Await("the topic has only its live subscribers, and they have caught up", func() bool {
		list := r.server.Topic().List
		return len(list) == len(all) && !slices.ContainsFunc(list, func(s service.Subscriber) bool { return s.Lag > 0 })
	})
}
