package hosts_test

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testbed"
	"github.com/volley/volley/internal/testing/testenv"
)

// A treeCost is what the launcher has used.
type treeCost struct{ descriptors, residentKiB, links, messages, fetches, orders int }

// runOnMany runs a ring with a rank on each of some hosts, which are all the head.
func (s cluster) runOnMany(hosts, radix int) (c treeCost) {
	agent := s.write("here", "#!/bin/sh\nexec sh -c \"$2\"")
	input, stdin := pipe(s.t)
	launcher := s.Head.Start(job(fmt.Sprintf("n[1-%d]", hosts), hosts, harness.Program("pause"), "--launch-agent", agent, "-x", "GOMAXPROCS=1",
		"--param", fmt.Sprint("launch_radix=", radix), "--param", "verbose=on", "--param", "failure_timeout=1m", "--param", "tcp_if=lo"), from(input))
	launcher.Await("paused", 1)
	descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", launcher.PID()))
	require.NoError(s.t, err)
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", launcher.PID()))
	require.NoError(s.t, err)
	c.descriptors = len(descriptors)
	c.residentKiB, _ = strconv.Atoi(string(regexp.MustCompile(`RssAnon:\s*(\d+)`).FindSubmatch(status)[1]))
	stdin.Close()
	if _, said, isTree := strings.Cut(launcher.Wait().OK(s.t).Stderr, "the launcher had "); isTree {
		_, err = fmt.Sscanf(said, "up to %d links, and took %d messages and %d fetches for %d orders", &c.links, &c.messages, &c.fetches, &c.orders)
		require.NoError(s.t, err)
	}
	s.t.Logf("%d hosts, radix %d: %+v", hosts, radix, c)
	return c
}

// The test is not parallel, since it fills the machine.
func TestLaunchersCostFollowsTheRadix(t *testing.T) {
	s := cluster{testbed.New(t, 0), t}
	few, begun := s.runOnMany(32, 4), time.Now()
	many := s.runOnMany(256, 4)
	assert.Equal(t, 4, many.links)
	assert.InDelta(t, few.descriptors, many.descriptors, 4)
	assert.Less(t, many.residentKiB, few.residentKiB+5<<10) // Go collects no garbage below 4 MiB
	assert.Equal(t, few.orders, many.orders)
	assert.InDelta(t, few.fetches, many.fetches, 8)
	// Each link has one for each step, and one whenever a report has waited for 100 ms. The hosts make over 2,000 reports.
	assert.Less(t, many.messages, many.links*(10+int(time.Since(begun)/(100*time.Millisecond))))
	if testenv.Long() {
		s.runOnMany(256, 16)
		s.runOnMany(256, 32)
		s.runOnMany(256, 256)
	}
	s.RequireIdle()
}

// pause passes a message round a ring. Then rank 0 says so, and waits for its input to end.
func pause([]string) error {
	return inJob(func(world *volley.Comm) error {
		rank, n := world.Rank(), world.Size()
		err := swap(world, (rank+1)%n, (rank+n-1)%n, 8)
		if rank == 0 && err == nil {
			fmt.Println("paused")
			_, err = io.ReadAll(os.Stdin)
		}
		return err
	}, volley.WithParam("verbose", "off"))
}
