package actors

import (
	"path/filepath"

	"github.com/stretchr/testify/require"
)

// ServeInAJob tests three ranks that keep exchanging messages, and that end if any is declared failed. The first serves the
// second and a client outside. The third calls a server outside. Both outsiders are killed. flags are for `volley run`.
func ServeInAJob(s *Stage, at Place, transport string, flags ...string) {
	t, load := s.t, Load{Callers: 3, Streams: 1}
	elsewhere := Place{Address: "unix:" + filepath.Join(s.Dir, "outside")}
	ranks, outerClient, outerServer := s.Job(3, flags...), s.Start(), s.Start().Serve(elsewhere)
	server := ranks[0].Serve(at)
	for client, at := range map[*Actor]Place{ranks[1]: at, outerClient: at, ranks[2]: elsewhere} {
		require.Equal(t, transport, client.Dial(at))
		client.StartLoad(load)
	}
	for _, rank := range ranks {
		rank.Converse()
	}
	awaitMessages := func() {
		enough := server.Stats().Rounds + 20 // for every size
		s.Await("the ranks exchange messages", func() bool { return server.Stats().Rounds > enough })
	}
	awaitMessages()
	s.AwaitTraffic(server, ranks[1], outerClient)
	s.AwaitTraffic(outerServer, ranks[2])
	require.Empty(t, s.Audit())

	incoming, outgoing := outerClient.Hold(Spec{}), ranks[2].Hold(Spec{})
	outerClient.Kill()
	outerServer.Kill()
	incoming.AwaitAbandoned()
	outgoing.Ends(Interrupted)
	awaitMessages()
	s.AwaitTraffic(server, ranks[1])
	s.AwaitTraffic(s.Start().Serve(elsewhere), ranks[2])
	for _, rank := range ranks {
		rank.StopLoad()
	}
	require.NotContains(t, s.Audit(), ranks[1])
	server.Shutdown(0).OK()
}
