package service_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/actors"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/service"
)

// isAsleep reports whether no thread is running, or waits for a processor.
func isAsleep(a *actors.Actor) bool {
	paths, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", a.PID())) // it is valid
	for _, path := range paths {
		if text, _ := os.ReadFile(path); !strings.Contains(string(text), "State:\tS") { // a thread may have ended
			return false
		}
	}
	return len(paths) > 0
}

// awaitRest returns once no thread of a server or its subscribers has run for a while.
func awaitRest(t *testing.T, s *scene, window time.Duration, server *actors.Actor, followers ...*actors.Subscription) {
	t.Helper()
	all := []*actors.Actor{server}
	for _, f := range followers {
		all = append(all, f.Client)
	}
	look := func() (switches int, asleep bool) {
		asleep = true
		for _, a := range all {
			switches, asleep = switches+switchesOf(t, a), asleep && isAsleep(a)
		}
		return switches, asleep
	}
	s.Await(fmt.Sprint("nobody runs for ", window), func() bool {
		before, asleep := look()
		if !asleep {
			return false
		}
		time.Sleep(window)
		after, asleep := look()
		return asleep && after == before
	})
}

func TestAnIdleTopicUsesNoCPU(t *testing.T) {
	onTransports(t, func(t *testing.T, s *scene) {
		const window = 500 * time.Millisecond
		server := s.newPublisher()
		followers := s.followers(server)
		server.Publish(actors.Burst{Messages: laps}).OK()
		s.requireCaughtUp(server, laps, followers...)
		awaitRest(t, s, window, server, followers...)

		// Nor does a publisher that is held back.
		idler := s.newClient().Subscribe(server, service.Reliable)
		burst := server.Publish(actors.Burst{Messages: laps})
		server.AwaitHeldBack()
		awaitRest(t, s, window, server, append(followers, idler)...)
		s.requireCaughtUp(server, 2*laps, append(followers, idler.Follow())...)
		burst.OK()
	}, "shm", "tcp")
}

// lastBurst returns the lines of strace for the thread of the last Marked burst, during that.
func lastBurst(t *testing.T, path string) (calls []string) {
	trace, err := os.ReadFile(path)
	require.NoError(t, err)
	var thread string
	ended := false
	for line := range strings.Lines(string(trace)) {
		id, call, _ := strings.Cut(line, " ")
		switch {
		case strings.Contains(call, actors.BurstBegins):
			thread, calls, ended = id, nil, false
		case strings.Contains(call, actors.BurstEnds):
			ended = true
		case id == thread && !ended && !strings.Contains(call, " resumed>"):
			calls = append(calls, call)
		}
	}
	require.True(t, ended, "the trace has no whole burst")
	return calls
}

func TestPublishingMakesNoSystemCallUnlessSomebodySleeps(t *testing.T) {
	onTransports(t, func(t *testing.T, s *scene) {
		strace, trace := testenv.Command(t, "strace"), filepath.Join(s.Dir, "trace")
		server := s.StartBy(func(command ...string) []string {
			return append([]string{strace, "-D", "-f", "-qq", "-e", "signal=none", "-o", trace}, command...)
		}).Offer().Serve(s.place)
		client, spinner := s.newClient(), s.Start(harness.Env("VOLLEY_WAIT=spin"))
		spinner.Dial(s.place)
		reliable := client.Subscribe(server, service.Reliable)
		client.Subscribe(server, service.Lossy)
		client.Subscribe(server, service.Latest)
		spinning := spinner.Subscribe(server, service.Lossy).Follow()

		burst, count := actors.Burst{Messages: 2000, Length: 100, Marked: true}, uint64(0) // most of a log
		publish := func() (calls []string) {
			server.Publish(burst).OK()
			count += uint64(burst.Messages)
			reliable.ReadTo(server, count)
			return lastBurst(t, trace)
		}
		// The Go runtime makes some of its own, as when it preempts a goroutine.
		for range 3 {
			s.Await("a burst makes no system call", func() bool {
				calls := publish()
				t.Logf("%d calls: %.200q", len(calls), calls[:min(len(calls), 3)])
				return len(calls) == 0
			})
		}
		spinning.Await(server, count)
		spinner.Exit()

		awaitRest(t, s, settling, server, client.Subscribe(server, service.Lossy).Follow())
		require.NotEmpty(t, publish(), "the trace misses the call that wakes a sleeper")
	}, "shm")
}

const settling = 20 * time.Millisecond

// Nothing can take the one P from this publisher, so no poller sends for it.
func TestABusyPublisherOnOneProcessorWakesSubscribers(t *testing.T) {
	onTransports(t, func(t *testing.T, s *scene) {
		server := s.newPublisher(harness.Env("GOMAXPROCS=1", "GODEBUG=asyncpreemptoff=1"))
		followers := append(s.followers(server), s.followers(server)...) // more than it would tell itself if it had another
		for count := range uint64(repeats(4)) {
			awaitRest(t, s, settling, server, followers...)
			server.PublishAndSpin(func() { s.requireCaughtUp(server, count+1, followers...) })
		}
	}, "shm", "tcp")
}
