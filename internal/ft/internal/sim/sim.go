// Package sim is a deterministic network for testing protocols. It delivers messages in any order, kills members at
// chosen steps, and may lose a dead member's last messages. It reports a death only to members that have sent to the
// dead one.
package sim

import (
	"iter"
	"math/rand/v2"
)

// Kills gives the members to kill, and how many messages each sends first. A member that sends fewer dies when all
// traffic has ended.
type Kills map[int]int

// A Net connects members that exchange messages of type M.
type Net[M any] struct {
	Deliver func(to, from int, m M)
	Lose    func(to, dead int)

	Dead []bool
	Sent []int
	// Depth is the longest chain of messages so far.
	Depth int

	random   *rand.Rand
	kills    Kills
	pending  []func()
	contacts []map[int]bool
	depths   []int
}

// New returns a net of size members. The caller sets Deliver and Lose.
func New[M any](size int, seed uint64, kills Kills) *Net[M] {
	n := &Net[M]{
		Dead: make([]bool, size), Sent: make([]int, size), depths: make([]int, size),
		random: rand.New(rand.NewPCG(seed, uint64(size))), kills: kills,
	}
	for range size {
		n.contacts = append(n.contacts, map[int]bool{})
	}
	return n
}

// Later has f run at some point, unless the member has died by then.
func (n *Net[M]) Later(member int, f func()) {
	n.pending = append(n.pending, func() {
		if !n.Dead[member] {
			f()
		}
	})
}

// Send sends a message, or kills its sender.
func (n *Net[M]) Send(from, to int, m M) {
	if limit, doomed := n.kills[from]; doomed && n.Sent[from] == limit {
		n.kill(from)
	}
	if n.Dead[from] {
		return
	}
	n.Sent[from]++
	if n.Dead[to] && !n.contacts[from][to] {
		n.Later(from, func() { n.Lose(from, to) })
	}
	n.contacts[from][to] = true
	depth := n.depths[from] + 1
	n.Later(to, func() {
		if !n.Dead[from] || n.random.IntN(2) == 0 {
			n.depths[to] = max(n.depths[to], depth)
			n.Depth = max(n.Depth, depth)
			n.Deliver(to, from, m)
		}
	})
}

func (n *Net[M]) kill(member int) {
	if n.Dead[member] {
		return
	}
	n.Dead[member] = true
	for other, contacts := range n.contacts {
		if contacts[member] {
			n.Later(other, func() { n.Lose(other, member) })
		}
	}
}

// Run goes on until nothing is left to happen.
func (n *Net[M]) Run() {
	n.drain()
	for member := range n.Dead {
		if _, doomed := n.kills[member]; doomed {
			n.kill(member)
		}
	}
	n.drain()
}

func (n *Net[M]) drain() {
	for len(n.pending) > 0 {
		i, last := n.random.IntN(len(n.pending)), len(n.pending)-1
		next := n.pending[i]
		n.pending[i], n.pending = n.pending[last], n.pending[:last]
		next()
	}
}

// EveryPair yields every schedule of zero, one or two kills, for members that send fewer than most messages.
func EveryPair(size, most int) iter.Seq[Kills] {
	return func(yield func(Kills) bool) {
		more := yield(nil)
		for first := 0; first < size*most && more; first++ {
			more = yield(Kills{first / most: first % most})
			for second := (first/most + 1) * most; second < size*most && more; second++ {
				more = yield(Kills{first / most: first % most, second / most: second % most})
			}
		}
	}
}

// RandomKills draws up to half of the members, more often the low ones or a run of neighbours.
func RandomKills(random *rand.Rand, size, most int) Kills {
	kills, start, spread := Kills{}, random.IntN(size)*random.IntN(2), 1+random.IntN(size)>>random.IntN(6)
	for range random.IntN(size/2 + 1) {
		kills[(start+random.IntN(spread))%size] = random.IntN(most) >> random.IntN(4)
	}
	return kills
}
