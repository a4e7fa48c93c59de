package hosts_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testbed"
	"github.com/volley/volley/internal/testing/testenv"
)

// A cost is what a rank has used.
type cost struct{ reads, descriptors, heapKiB, residentKiB int }

// measure has each rank talk to as many on each side as args says, and print its cost.
func measure(args []string) error {
	var reach int
	if _, err := fmt.Sscan(args[0], &reach); err != nil {
		return err
	}
	counter, err := tap()
	if err != nil {
		return err
	}
	return inJob(func(world *volley.Comm) error {
		talk := func() (err error) {
			for step := 1; step <= reach && err == nil; step++ {
				after, before := (world.Rank()+step)%world.Size(), (world.Rank()+world.Size()-step)%world.Size()
				if err = swap(world, after, before, 8); err == nil {
					err = swap(world, before, after, 8)
				}
			}
			return err
		}
		if err := talk(); err != nil {
			return err
		}
		if err := printCost(int(counter.reads.Load())); err != nil {
			return err
		}
		return talk() // so that no peer leaves before this rank has counted
	}, volley.WithModex(counter))
}

func printCost(reads int) error {
	descriptors, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return err
	}
	pages, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return err
	}
	var size, resident int
	_, err = fmt.Sscan(string(pages), &size, &resident)
	fmt.Println(reads, len(descriptors), testenv.LiveHeap()>>10, resident*os.Getpagesize()>>10)
	return err
}

// The test is not parallel, since it fills the machine.
func TestScale(t *testing.T) {
	hosts, slots, small, large := testbed.Size(4, 16), testbed.Size(2, 16), testbed.Size(18, 25), testbed.Size(36, 250)
	s := cluster{testbed.New(t, hosts), t}
	patient := []string{"--param", "failure_timeout=1m", "--launch-timeout", "1m"}
	assert.Equal(t, harness.Result{}, s.run(s.HostList(slots), hosts*slots, harness.Program("ring"), patient...))

	// most returns the highest of each figure.
	most := func(n int, reach string) (top cost) {
		lines := s.run(s.HostList(1), n, harness.Program("measure", reach), patient...).OK(t).Lines()
		require.Len(t, lines, n)
		for _, line := range lines {
			var c cost
			_, err := fmt.Sscan(line, &c.reads, &c.descriptors, &c.heapKiB, &c.residentKiB)
			require.NoError(t, err)
			top = cost{max(top.reads, c.reads), max(top.descriptors, c.descriptors), max(top.heapKiB, c.heapKiB), max(top.residentKiB, c.residentKiB)}
		}
		t.Logf("%d ranks, %s peers on each side: %+v", n, reach, top)
		return top
	}
	few, many, chatty := most(small, "1"), most(large, "1"), most(small, "8")

	// Both ends may dial at once, which for a moment takes more for each peer.
	assert.InDelta(t, few.reads, many.reads, 4)
	assert.InDelta(t, few.descriptors, many.descriptors, 4)
	assert.InDelta(t, few.heapKiB, many.heapKiB, 64)
	assert.InEpsilon(t, few.residentKiB, many.residentKiB, 0.25)
	assert.GreaterOrEqual(t, chatty.reads, few.reads+14)
	assert.GreaterOrEqual(t, chatty.descriptors, few.descriptors+10)
	assert.Greater(t, chatty.heapKiB, many.heapKiB)
	s.RequireIdle()
}
