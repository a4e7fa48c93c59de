package service_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/actors"
	"github.com/volley/volley/internal/testing/harness"
)

// stopInMidTransfers leaves a client stopped, half-way through a long request and a long reply.
func (s *scene) stopInMidTransfers(server, client *actors.Actor) (midRequest, midReply *actors.Call) {
	s.t.Helper()
	midReply = client.Hold(actors.Spec{Reply: actors.Long})
	pending := client.Stats().Client.Total.Pending + 1
	server.Stop()
	midRequest = client.Call(actors.Spec{Request: actors.Long})
	client.AwaitClient(pending, s.transport)
	client.Stop()
	server.Resume()
	s.stopInMidReply(server, client, midReply)
	s.Await("the request has begun to arrive", func() bool { return callsAt(server) == pending })
	return midRequest, midReply
}

// requireServed has a client's calls and streams all succeed for a while.
func (s *scene) requireServed(server, client *actors.Actor) {
	s.t.Helper()
	client.StartLoad(actors.Load{Callers: 4, Streams: 1})
	s.AwaitTraffic(server, client)
	client.StopLoad()
	require.Zero(s.t, client.Stats().Client.Total.Failed)
}

func TestAKilledClientLeavesNothing(t *testing.T) {
	onRoutes(t, func(t *testing.T, s *scene) {
		server, bystander := s.newServer(), s.newClient()
		bystander.Call(actors.Spec{}).AnsweredBy(server)
		before := server.Usage()

		victim := s.newClient()
		require.Greater(t, server.Usage().Descriptors+server.Usage().Mappings, before.Descriptors+before.Mappings)
		held := victim.Hold(actors.Spec{Request: 1 << 20})
		midRequest, _ := s.stopInMidTransfers(server, victim)
		victim.Kill()
		held.AwaitAbandoned()

		bystander.StartLoad(actors.Load{Callers: 4, Streams: 1})
		for seed := range uint64(repeats(2)) { // these die at any moment
			victim = s.newClient()
			victim.StartLoad(actors.Load{Seed: seed, Callers: 8, Streams: 2})
			s.AwaitTraffic(server, victim, bystander)
			victim.Kill()
		}
		s.AwaitTraffic(server, bystander)
		bystander.StopLoad()
		require.Empty(t, s.Audit())
		server.AwaitUsage(before)
		s.Await("the server has one client", func() bool { return len(server.Stats().Server.Clients) == 1 })
		server.Shutdown(0).OK()
		require.Zero(t, midRequest.Runs())
	})
}

func TestShutdownOutlastsAStoppedClient(t *testing.T) {
	onRoutes(t, func(_ *testing.T, s *scene) {
		timeout := "VOLLEY_FAILURE_TIMEOUT=500ms"
		if s.transport == "verbs" { // whose links must outlast an emulator's stalls
			timeout = "VOLLEY_FAILURE_TIMEOUT=10s"
		}
		server := s.Start(harness.Env(timeout))
		before := server.Usage()
		server.Serve(s.place)
		victim, bystander := s.newClient(), s.newClient()
		midRequest, midReply := s.stopInMidTransfers(server, victim)
		s.requireServed(server, bystander)

		server.Shutdown(0).OK()
		server.AwaitUsage(before)
		server = s.newServer()
		victim.Resume()
		midReply.Ends(actors.Interrupted)
		midRequest.AnsweredBy(server)
	})
}

func TestShutdownGivesUpOnAStoppedClientsHandler(t *testing.T) {
	onRoutes(t, func(t *testing.T, s *scene) {
		server := s.Start()
		before := server.Usage()
		server.Serve(s.place)
		victim := s.newClient()
		held := victim.Hold(actors.Spec{})
		victim.Stop()
		require.ErrorContains(t, server.Shutdown(20*time.Millisecond).Err(), context.DeadlineExceeded.Error())
		held.AwaitAbandoned()
		server.AwaitUsage(before)
		victim.Resume()
		held.Ends(actors.Interrupted)
	})
}
