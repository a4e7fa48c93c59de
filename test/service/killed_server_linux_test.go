package service_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/actors"
)

func TestCallsAfterAKillGoToTheNextServer(t *testing.T) {
	onRoutes(t, func(t *testing.T, s *scene) {
		server, client := s.newServer(), s.newClient()
		inFlight := []*actors.Call{client.Hold(actors.Spec{}), client.Hold(actors.Spec{Request: 1 << 20})}
		server.Kill()
		for _, call := range inFlight {
			call.Ends(actors.Interrupted)
		}
		if path, isPath := strings.CutPrefix(s.place.Address, "unix:"); isPath {
			require.FileExists(t, path, "the stale socket")
		}

		later := []*actors.Call{client.Call(actors.Spec{}), client.Call(actors.Spec{Request: 1 << 20, Reply: 1 << 20})}
		client.AwaitClient(len(later), "")
		server = s.newServer()
		for _, call := range later {
			call.AnsweredBy(server)
		}
		client.AwaitClient(0, s.transport)
	})
}

func TestKillsUnderLoad(t *testing.T) {
	onRoutes(t, func(t *testing.T, s *scene) {
		load := actors.Load{Callers: 6, Streams: 2}
		server, client := s.newServer(), s.newClient()
		client.StartLoad(load)
		s.AwaitTraffic(server, client)
		for range repeats(3) {
			next := s.Start()
			listen := next.Succeed(s.place)
			server.Kill()
			listen.OK()
			server = next
			s.AwaitTraffic(server, client)
			failures := s.Audit()[client]
			require.LessOrEqual(t, failures.Calls, load.Callers, "more than were in flight")
			require.LessOrEqual(t, failures.Streams, load.Streams, "more than were open")
		}
		client.StopLoad()
		require.Empty(t, s.Audit())
	})
}

// Shared memory shows how far a dead server had read.
func TestACallThatAStoppedServerNeverReadGoesToTheNext(t *testing.T) {
	onRoutes(t, func(t *testing.T, s *scene) {
		server, client := s.newServer(), s.newClient()
		read := client.Hold(actors.Spec{})
		callsAt(server) // this waits for the end of the poll that read it
		server.Stop()
		var unread []*actors.Call
		for _, size := range []int{0, 20 << 10, actors.Long, 0} {
			unread = append(unread, client.Call(actors.Spec{Request: size}))
			client.AwaitClient(1+len(unread), s.transport)
		}
		server.Kill()
		read.Ends(actors.Interrupted)
		server = s.newServer()
		for _, call := range unread {
			call.AnsweredBy(server)
		}
		require.Equal(t, 1, read.Runs())
	}, "shm")
}
