package chaos_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testbed"
)

var (
	// The first eight seeds have every kind of fault, and give each setup two rounds.
	rounds    = flag.Uint64("chaos.rounds", testbed.Size[uint64](8, 120), "how many rounds TestChaos runs")
	firstSeed = flag.Uint64("chaos.seed", 1, "the seed of the first round; each later one has the next")
)

// TestChaos names each round by its seed, which fixes its faults but not their exact moments.
func TestChaos(t *testing.T) {
	t.Parallel()
	setups, counts := everySetup(), newTally(t)
	for seed := *firstSeed; seed < *firstSeed+*rounds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			runRound(t, setups[seed%uint64(len(setups))], seed, counts)
		})
	}
}

func runRound(t *testing.T, s setup, seed uint64, counts *tally) {
	kinds := []kind{kill, kill, kill, stop, stop, pause}
	if s.transport != "verbs" { // an RDMA device belongs to one network namespace
		kinds = append(kinds, cut, cut)
	}
	p := newPlan(seed, kinds)
	if p.Far != nil {
		s = s.apart(t, p.Far...)
	}
	text, err := json.Marshal(p)
	require.NoError(t, err)
	t.Logf("%v: %s", s, text)
	j := s.start(t, p.Ranks, harness.Program("work", string(text)))
	defer j.logOnFailure()
	healthy := p.healthy()
	if s.unlaunched {
		if !p.WakeEarly {
			j.requireDone(healthy...)
		}
		for _, rank := range p.struck(stop) {
			j.await(healthy[0], "failed", rank)
			j.wake(rank)
			j.await(rank, "excluded")
		}
		j.requireDone(slices.Concat(p.struck(stop), p.Far)...)
	}
	j.requireDone(healthy...)

	history := decisions(j.said(healthy[0]))
	for rank := range p.Ranks {
		said := j.said(rank)
		switch own := decisions(said); {
		case slices.Contains(healthy, rank):
			require.Equal(t, history, own, "rank %d disagrees with rank %d", rank, healthy[0])
			require.Subset(t, failureLines(p.doomed()), withPrefix(said, "failed"), "rank %d lost a healthy rank", rank)
		case !slices.Contains(p.Far, rank):
			require.Equal(t, history[:min(len(own), len(history))], own, "rank %d disagreed before it failed", rank)
		case s.unlaunched:
			require.Equal(t, decisions(j.said(p.Far[0])), own, "the ranks that were cut off disagree")
		}
	}
	for _, f := range p.Faults {
		counts.add(s, string(f.Kind))
		for _, line := range withPrefix(j.said(f.Rank), "struck") {
			counts.add(s, line)
		}
	}
	if s.cluster != nil {
		s.cluster.Hosts[0].RequireIdle()
	}
	counts.add(s, "rounds passed")
}

func decisions(said []string) []string { return withPrefix(said, decided) }

func withPrefix(lines []string, prefix string) []string {
	return slices.DeleteFunc(append([]string{}, lines...), func(line string) bool { return !strings.HasPrefix(line, prefix) })
}

func failureLines(ranks []int) []string {
	lines := []string{}
	for _, rank := range ranks {
		lines = append(lines, fmt.Sprint("failed ", rank))
	}
	return lines
}

// A tally counts what the rounds have covered.
type tally struct {
	mu sync.Mutex
	of map[string]int
}

// newTally returns one that is logged when the test ends.
func newTally(t *testing.T) *tally {
	counts := &tally{of: map[string]int{}}
	t.Cleanup(func() {
		for _, key := range slices.Sorted(maps.Keys(counts.of)) {
			t.Logf("%s: %d", key, counts.of[key])
		}
	})
	return counts
}

func (t *tally) add(s setup, what string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.of[fmt.Sprint(s, " ", what)]++
}
