package service_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/actors"
)

func TestRollingUpgrade(t *testing.T) {
	onRoutes(t, func(t *testing.T, s *scene) {
		server := s.newServer()
		clients := []*actors.Actor{s.newClient(), s.newClient()}
		for _, client := range clients {
			client.StartLoad(actors.Load{Callers: 6})
		}
		s.AwaitTraffic(server, clients...)
		for generation := range repeats(4) {
			old := server
			server = s.Start()
			require.ErrorContains(t, server.TryServe(s.place).Err(), syscall.EADDRINUSE.Error())
			var slow *actors.Call
			if generation%2 == 0 { // otherwise the old server closes while its clients are still moving
				slow = clients[0].Hold(actors.Spec{Reply: 1 << 20})
			}
			listen, shutdown := server.Succeed(s.place), old.Shutdown(0)
			listen.OK()
			if slow != nil {
				s.AwaitTraffic(server, clients...)
				require.False(t, shutdown.Done(), "Shutdown has not waited for a call")
				slow.Release()
				slow.AnsweredBy(old)
			}
			shutdown.OK()
			old.Exit()
			s.AwaitTraffic(server, clients...)
		}
		for _, client := range clients {
			client.StopLoad()
			stats := client.Stats().Client
			require.Zero(t, stats.Total.Failed)
			require.Equal(t, s.transport, stats.Transport)
		}
		require.Empty(t, s.Audit())
	})
}

// BenchmarkRestart measures from the next server's Listen to the start of a call that has been waiting for it.
func BenchmarkRestart(b *testing.B) {
	for _, r := range routes {
		if !r.isWanted() {
			continue
		}
		b.Run(r.String(), func(b *testing.B) {
			s := r.newScene(b)
			server, client := s.newServer(), s.newClient()
			var total, longest time.Duration
			for b.Loop() {
				server.Kill()
				client.AwaitClient(0, "")
				call := client.Call(actors.Spec{})
				server = s.newServer()
				call.AnsweredBy(server)
				took := server.Stats().FirstCall
				total, longest = total+took, max(longest, took)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(total.Seconds()*1e3/float64(b.N), "mean-ms")
			b.ReportMetric(longest.Seconds()*1e3, "max-ms")
		})
	}
}
