package service_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/volley/volley"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/sys/race"
	"github.com/volley/volley/internal/testing/actors"
)

// sum adds up a field of the files in /proc that match a pattern.
func sum(t *testing.T, pattern, field string) (total int) {
	paths, _ := filepath.Glob(pattern) // it is valid
	found := false
	for _, path := range paths {
		text, _ := os.ReadFile(path) // a thread may have ended
		for line := range strings.Lines(string(text)) {
			if words := strings.Fields(line); len(words) > 1 && words[0] == field+":" {
				n, err := strconv.Atoi(words[1])
				require.NoError(t, err)
				total, found = total+n, true
			}
		}
	}
	require.True(t, found, "%s in %s", field, pattern)
	return total
}

// A footprint is in KiB. Shared pages count in full.
type footprint struct{ resident, shared, heap int }

func footprintOf(t *testing.T, a *actors.Actor) footprint {
	heap, status := a.Heap()>>10, fmt.Sprintf("/proc/%d/status", a.PID())
	return footprint{sum(t, status, "VmRSS"), sum(t, status, "RssShmem"), heap}
}

func switchesOf(t *testing.T, a *actors.Actor) int {
	threads := fmt.Sprintf("/proc/%d/task/*/status", a.PID())
	return sum(t, threads, "voluntary_ctxt_switches") + sum(t, threads, "nonvoluntary_ctxt_switches")
}

func TestIdleClientsCostLittle(t *testing.T) {
	const mostKiB, window, mostSwitches = 256, time.Second, 20
	clients := 1000
	if race.Enabled || testing.Short() {
		clients = 100
	}
	onRoutes(t, func(t *testing.T, s *scene) {
		busy := actors.Spec{Request: 130 << 10, Reply: 130 << 10} // which touches all of a link's memory
		server, crowd := s.newServer(), s.newClient()
		crowd.Call(busy).AnsweredBy(server)
		before := footprintOf(t, server)
		crowd.Crowd(s.place, clients, busy)
		connected := server.Stats().Server.Clients
		require.Len(t, connected, 1+clients)
		assert.False(t, slices.ContainsFunc(connected, func(c volley.ConnStats) bool { return c.Transport != s.transport }))
		after := footprintOf(t, server)
		each := footprint{(after.resident - before.resident) / clients, (after.shared - before.shared) / clients, (after.heap - before.heap) / clients}
		t.Logf("KiB for each client: %+v", each)
		assert.Less(t, each.shared+each.heap, mostKiB)
		if !race.Enabled { // the detector has memory of its own
			assert.Less(t, each.resident, mostKiB)
		}

		// The Go runtime takes a moment to come to rest.
		s.Await("the server is quiet", func() bool {
			before := switchesOf(t, server)
			time.Sleep(window)
			switches := switchesOf(t, server) - before
			t.Logf("%d context switches in %v", switches, window)
			return switches < mostSwitches
		})
		crowd.Call(busy).AnsweredBy(server)
	}, "shm", "tcp")
}
