package service_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/actors"
)

// stopInMidReply leaves a client stopped, with the start of a long reply on its link.
func (s *scene) stopInMidReply(server, client *actors.Actor, held *actors.Call) {
	s.t.Helper()
	client.Stop()
	held.Release()
	s.Await("the reply is on its way", func() bool { return server.Stats().Server.Methods["slow"].ReplyBytes >= actors.Long })
}

// requireSameConnection also waits until the server has dealt with all that came before.
func (s *scene) requireSameConnection(server, client *actors.Actor) {
	s.t.Helper()
	client.Call(actors.Spec{Request: 1 << 20, Reply: 1 << 20}).AnsweredBy(server)
	s.Await("the server has no calls", func() bool { return callsAt(server) == 0 })
	client.Call(actors.Spec{}).AnsweredBy(server)
	require.EqualValues(s.t, 1, client.Stats().Client.Connections)
}

// A client dies if it touches the buffers of a call that has failed, and checks them as it exits.
func TestACallLeavesAStoppedServer(t *testing.T) {
	onRoutes(t, func(t *testing.T, s *scene) {
		server, client := s.newServer(), s.newClient()
		running, midReply := client.Hold(actors.Spec{Reply: actors.Long}), client.Hold(actors.Spec{Reply: actors.Long})
		s.stopInMidReply(server, client, midReply)
		server.Stop()
		client.Resume()
		midRequest := client.Call(actors.Spec{Request: actors.Long})
		client.AwaitClient(3, s.transport)
		client.Call(actors.Spec{Request: actors.Long, Timeout: 20 * time.Millisecond}).Ends(actors.Expired)
		for _, call := range []*actors.Call{running, midReply, midRequest} {
			call.Cancel()
			call.Ends(actors.Canceled)
		}
		server.Resume()
		running.AwaitAbandoned()
		s.requireSameConnection(server, client)
		require.Zero(t, midRequest.Runs())
	})
}

func TestAnExpiredCallIsNotStarted(t *testing.T) {
	onRoutes(t, func(t *testing.T, s *scene) {
		server, client := s.newServer(), s.newClient()
		server.Stop()
		var calls []*actors.Call
		for _, size := range []int{0, 100, 20 << 10, 0, 100 << 10, 0} {
			call := client.Call(actors.Spec{Request: size, Timeout: 10 * time.Millisecond})
			call.Ends(actors.Expired)
			calls = append(calls, call)
		}
		server.Resume()
		s.requireSameConnection(server, client)
		for _, call := range calls {
			assert.Zero(t, call.Runs(), "%+v", call.Spec)
		}
	})
}

// Within a host the server can tell by the clock, even if the caller has not said that it has given up.
func TestAnExpiredCallOfAStoppedClientIsNotStarted(t *testing.T) {
	onRoutes(t, func(t *testing.T, s *scene) {
		server, client := s.newServer(), s.newClient()
		server.Stop()
		call := client.Call(actors.Spec{Timeout: 300 * time.Millisecond})
		s.Await("the call has left", func() bool { return client.Stats().Client.Calls == 1 })
		client.Stop()
		time.Sleep(call.Timeout) // the event is a time
		server.Resume()
		s.Await("the server has dealt with it", func() bool { return server.Stats().Server.Methods["short"].Calls == 1 })
		require.Zero(t, call.Runs())
		client.Resume()
		call.Ends(actors.Expired)
	})
}

func TestClosingNeedsNothingOfAStoppedServer(t *testing.T) {
	onRoutes(t, func(t *testing.T, s *scene) {
		server := s.newServer()
		closesClient, closesProcess := s.newClient(), s.newClient()
		held := []*actors.Call{closesClient.Hold(actors.Spec{}), closesProcess.Hold(actors.Spec{})}
		server.Stop()
		var unsent []*actors.Call
		for _, client := range []*actors.Actor{closesClient, closesProcess} {
			unsent = append(unsent, client.Call(actors.Spec{Request: actors.Long}))
			client.AwaitClient(2, s.transport)
		}
		closesClient.CloseClient()
		held[0].Ends(actors.Closed)
		unsent[0].Ends(actors.Closed)
		closesProcess.CloseProcess()
		held[1].Ends(actors.Closed)
		unsent[1].Ends(actors.Closed)
		closesProcess.Exit()

		server.Resume()
		for i := range held {
			held[i].AwaitAbandoned()
			require.Zero(t, unsent[i].Runs())
		}
	})
}
