// Package service_test checks package service with real processes on one host, which are upgraded, killed and stopped.
//
// Subtests are named after a transport and a kind of address. VOLLEY_BTL selects among them, as does -run /^verbs.
package service_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/actors"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/rxe"
	"github.com/volley/volley/internal/testing/testbed"
	"github.com/volley/volley/internal/testing/testenv"
)

func TestMain(m *testing.M) {
	if !rxe.InVM() { // where the processor is what tests wait for
		testbed.Parallel(6)
	}
	harness.Main(m, harness.Programs{"actor": actors.Act, "timed": serveTimed, "crowd": crowd, "hang": hang})
}

// A route is one way for a client to reach its server.
type route struct{ transport, address string }

var routes = []route{{"shm", "path"}, {"shm", "port"}, {"tcp", "path"}, {"tcp", "port"}}

func (r route) isWanted() bool {
	names, excluded := strings.CutPrefix(os.Getenv("VOLLEY_BTL"), "^")
	return names == "" || slices.Contains(strings.Split(names, ","), r.transport) != excluded
}

// A scene is a test on one route.
type scene struct {
	*actors.Stage
	route
	t     testing.TB
	place actors.Place
}

func (r route) String() string { return r.transport + "-" + r.address }

func (r route) newScene(t testing.TB) *scene {
	// On one host nothing may need the timeout, but over RDMA only that tells of a client's death.
	env := []string{"VOLLEY_FAILURE_TIMEOUT=1h"}
	if r.transport == "verbs" {
		env[0] = "VOLLEY_FAILURE_TIMEOUT=10s"
		rxe.ExpectTraffic(t, 1)
	}
	if r.transport != "shm" { // which must win by itself
		env = append(env, "VOLLEY_BTL="+r.transport)
	}
	s := &scene{Stage: actors.NewStage(t, env...), route: r, t: t}
	s.place = s.Path()
	if r.address == "port" {
		s.place.Address = testenv.ReserveAddress(t)
	}
	return s
}

// onRoutes runs a test on the routes of some transports, or on all.
func onRoutes(t *testing.T, test func(*testing.T, *scene), transports ...string) {
	onSome(t, routes, test, transports)
}

func onSome(t *testing.T, routes []route, test func(*testing.T, *scene), transports []string) {
	t.Parallel()
	for _, r := range routes {
		if r.isWanted() && (transports == nil || slices.Contains(transports, r.transport)) {
			t.Run(r.String(), func(t *testing.T) {
				t.Parallel()
				test(t, r.newScene(t))
			})
		}
	}
}

func (s *scene) newServer() *actors.Actor {
	s.t.Helper()
	return s.Start().Serve(s.place)
}

func (s *scene) newClient() *actors.Actor {
	s.t.Helper()
	client := s.Start()
	require.Equal(s.t, s.transport, client.Dial(s.place))
	return client
}

// repeats is more in the long run, but not under emulation, where that would outlast the watchdog.
func repeats(quick int) int {
	if testenv.Long() && !testing.Short() {
		return 10 * quick
	}
	return quick
}

// callsAt counts those that a server has begun to receive, and not finished answering.
func callsAt(server *actors.Actor) (calls int) {
	for _, client := range server.Stats().Server.Clients {
		calls += client.Calls
	}
	return calls
}
