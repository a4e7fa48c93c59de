package chaos_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/volley/volley/internal/testing/testbed"
)

var resetRounds = flag.Uint64("chaos.resets", testbed.Size[uint64](8, 120), "how many rounds TestResets runs")

// A packet that comes to the far host is answered with a reset to the head, and one that leaves it with a reset to itself. The
// other end is not told.
var resetHooks = [][]string{{"input"}, {"output"}, {"input", "output"}}

// oneIn says how many packets there are for each reset. With the last two, links also break while they mend.
var oneIn = []int{1, 30, 200}

func TestResets(t *testing.T) {
	t.Parallel()
	endureRounds(t, *resetRounds, func(seed uint64) passingPlan {
		p, random := newPassingPlan(seed), rand.New(rand.NewPCG(seed, 2))
		p.Faults[0].Kind, p.Faults[0].Rank = resets, p.Far[0]
		p.Variant, p.Length = random.IntN(len(resetHooks)*len(oneIn)), pick(random, 30*time.Millisecond, *timeout/10, *timeout/4)
		return p
	})
}

// resetScript leaves ssh alone, and the opening of connections: refusing those is a sign of death.
func resetScript(p passingPlan) string {
	var chains []string
	for _, hook := range resetHooks[p.Variant%len(resetHooks)] {
		chains = append(chains, fmt.Sprintf(`chain %[1]s { type filter hook %[1]s priority 0; tcp sport 22 accept; tcp dport 22 accept; iif lo accept; oif lo accept
			tcp flags & (syn|rst) == 0 numgen random mod %d == 0 counter name sent reject with tcp reset; };`,
			hook, oneIn[p.Variant/len(resetHooks)]))
	}
	return fmt.Sprintf("nft 'table ip box { counter sent {}; %s }'\nsleep %f\nnft flush table ip box\n", strings.Join(chains, " "), p.Length.Seconds())
}

func countResets(s setup) (n int) {
	_, count, _ := strings.Cut(s.cluster.Hosts[0].Shell("nft list counter ip box sent"), "packets")
	_, _ = fmt.Sscan(count, &n)
	return n
}
