package ring

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A world is a job in which a ping is answered at once, unless its target is paused or gone.
type world struct {
	rings     []*Ring
	now       int
	wakesAt   []int // a member makes no step before this tick
	closed    []bool
	delayed   map[int]bool
	inbox     [][]int // the pings that wait for each member
	pings     int
	suspected map[int]int // when
	news      []int
}

const never = 1 << 30

func newWorld(size int) *world {
	w := &world{wakesAt: make([]int, size), closed: make([]bool, size), inbox: make([][]int, size), suspected: map[int]int{}}
	for me := range size {
		w.rings = append(w.rings, New(size, me, func(member int) {
			w.pings++
			w.inbox[member] = append(w.inbox[member], me)
		}, func(member int) { w.news = append(w.news, member) }, func(member int) bool { return w.delayed[member] }))
	}
	w.run(2)
	return w
}

func (w *world) run(ticks int) {
	for range ticks {
		w.now++
		for me, r := range w.rings {
			if w.wakesAt[me] <= w.now {
				r.Tick()
			}
		}
		for w.deliver() {
			continue
		}
	}
}

func (w *world) deliver() (busy bool) {
	for ; len(w.news) > 0; w.news = w.news[1:] {
		if _, known := w.suspected[w.news[0]]; !known {
			w.suspected[w.news[0]] = w.now
			for me, r := range w.rings {
				if w.wakesAt[me] != never {
					r.Failed(w.news[0])
				}
			}
		}
	}
	for me, r := range w.rings {
		if w.wakesAt[me] > w.now && !w.closed[me] {
			continue
		}
		waiting := w.inbox[me]
		w.inbox[me], busy = nil, busy || len(waiting) > 0
		for _, from := range waiting {
			if !w.closed[me] {
				w.rings[from].Answer(me, r.Successor())
			} else if !w.closed[from] && w.rings[from].Missed(me, true) {
				w.news = append(w.news, me)
			}
		}
	}
	return busy
}

// close tells only the member's watchers, which have links to it.
func (w *world) close(member int) {
	w.wakesAt[member], w.closed[member] = never, true
	for _, r := range w.rings {
		if r.index(member) >= 0 {
			r.Closed(member)
		}
	}
}

func (w *world) suspects() []int { return slices.Sorted(maps.Keys(w.suspected)) }

func TestAQuietJobCostsOnePingATick(t *testing.T) {
	w := newWorld(1000)
	w.pings = 0
	w.run(20)
	assert.Equal(t, 20*1000, w.pings)
	assert.Empty(t, w.suspected)
}

func TestPausesWithinTheTimeoutAreHarmless(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	for _, size := range []int{2, 3, 5, 40} {
		w := newWorld(size)
		for range 2000 {
			if member := random.IntN(size); w.wakesAt[member] <= w.now {
				w.wakesAt[member] = w.now + 2 + random.IntN(TicksPerTimeout+1)
			}
			w.run(1)
		}
		assert.Empty(t, w.suspected)
	}
}

func TestAJobThatIsSuspendedTogetherLosesNobody(t *testing.T) {
	w := newWorld(5)
	for member := range w.wakesAt {
		w.wakesAt[member] = w.now + 1000 + member
	}
	w.run(1100)
	assert.Empty(t, w.suspected)
}

// Every pair of stops among five members, at every distance in time.
func TestEveryPairOfStopsIsFound(t *testing.T) {
	for size := 3; size <= 5; size++ {
		for pair := range size * size {
			for gap := range 2 * fatalSilence {
				w, first, second := newWorld(size), pair/size, pair%size
				w.wakesAt[first] = never
				w.run(gap)
				w.wakesAt[second] = never
				w.run(2*fatalSilence + widenAfter)
				require.Equal(t, slices.Compact([]int{min(first, second), max(first, second)}), w.suspects(), "size %d, gap %d", size, gap)
			}
		}
	}
}

func TestALostHostIsFoundTogether(t *testing.T) {
	w := newWorld(1000)
	var lost []int
	for member := 500; member < 628; member++ {
		w.wakesAt[member], lost = never, append(lost, member)
	}
	w.run(3 * TicksPerTimeout)
	assert.Equal(t, lost, w.suspects())
}

func TestMembersThatCloseAreNotSuspected(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 4))
	for range 300 {
		const size = 12
		w, order := newWorld(size), random.Perm(size)
		for _, member := range order[2:] {
			w.close(member)
			w.run(random.IntN(3))
		}
		w.run(3)
		w.wakesAt[order[0]] = never
		w.run(2 * fatalSilence)
		require.Equal(t, order[:1], w.suspects())
	}
}

func TestAWaitForTheNetworkIsNoSilence(t *testing.T) {
	w := newWorld(4)
	w.wakesAt[1], w.delayed = never, map[int]bool{1: true}
	w.run(3 * TicksPerTimeout)
	w.delayed = nil
	w.run(TicksPerTimeout)
	require.Empty(t, w.suspects())
	w.run(fatalSilence - TicksPerTimeout)
	require.Equal(t, []int{1}, w.suspects())
}
