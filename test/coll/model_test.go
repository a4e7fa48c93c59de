package coll_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/volley/volley"
)

// An element is the map x -> a*x + b, and a tally. Composing maps is associative but does not
// commute, and 12 bytes divide none of the algorithms' thresholds.
type element struct{ a, b, tally uint32 }

func (e element) then(f element) element { return element{e.a * f.a, e.b*f.a + f.b, e.tally + f.tally} }

func compose(acc, in []element) {
	for i, e := range in {
		acc[i] = acc[i].then(e)
	}
}

// A trial is the arguments of one collective. Every member draws the same.
type trial struct {
	seed           uint32
	size, me, root int
	n              int   // elements in an even block
	counts         []int // uneven blocks
	inPlace        bool

	// If await is set, this member uses the non-blocking form where there is one. await returns the request's result.
	await func(volley.Request) error
}

// drawTrial spreads the length of a block evenly over the powers of two up to 2^most.
func drawTrial(random *rand.Rand, c *volley.Comm, most int) trial {
	t := trial{seed: random.Uint32(), size: c.Size(), me: c.Rank(), root: random.IntN(c.Size()), inPlace: random.IntN(3) == 0}
	t.n = random.IntN(1 << random.IntN(most+1))
	t.counts = make([]int, t.size)
	for rank := range t.counts {
		t.counts[rank] = random.IntN(t.n+1) * min(random.IntN(3), 1)
	}
	return t
}

func contribution(seed uint32, rank, index int) element {
	x := (seed + uint32(rank)*0x85ebca6b + uint32(index)) * 0x9e3779b1
	return element{x | 1, x>>7 ^ x, 1}
}

// data is what a rank contributes, from its element first on. Nothing else can see the new slice, so the
// race detector need not watch this loop, nor that of reduced.
//
//go:norace
func (t trial) data(rank, first, n int) []element {
	elements := make([]element, n)
	for i := range elements {
		elements[i] = contribution(t.seed, rank, first+i)
	}
	return elements
}

// reduced is the serial reduction of the ranks below end.
//
//go:norace
func (t trial) reduced(end, first, n int) []element {
	acc := t.data(0, first, n)
	for rank := 1; rank < end; rank++ {
		for i := range acc {
			acc[i] = acc[i].then(contribution(t.seed, rank, first+i))
		}
	}
	return acc
}

func (t trial) even() []int { return slices.Repeat([]int{t.n}, t.size) }

func (t trial) gathered(counts []int) []element {
	all := make([]element, 0, sum(counts))
	for rank, count := range counts {
		all = append(all, t.data(rank, 0, count)...)
	}
	return all
}

func sum(counts []int) (total int) {
	for _, count := range counts {
		total += count
	}
	return total
}

var guard = element{0xdead, 0xbeef, 0xf00d}

// A buffer has a guard at each end, and within its capacity.
type buffer struct{ all []element }

func bufferOf(contents []element) buffer {
	return buffer{slices.Concat([]element{guard}, contents, []element{guard})}
}

func blank(n int) buffer {
	all := make([]element, n+2)
	all[0], all[n+1] = guard, guard
	return buffer{all}
}

func (b buffer) slice() []element { return b.all[1 : len(b.all)-1] }

func (b buffer) holds(name string, want []element) error {
	if b.all[0] == guard && b.all[len(b.all)-1] == guard && bytes.Equal(volley.Bytes(b.slice()), volley.Bytes(want)) {
		return nil
	}
	for i, e := range bufferOf(want).all {
		if b.all[i] != e {
			return fmt.Errorf("%s[%d] of %d is %v, not %v", name, i-1, len(want), b.all[i], e)
		}
	}
	return fmt.Errorf("%s has %d elements, not %d", name, len(b.slice()), len(want))
}

type pairwise = func(send, recv []element) error

// transform checks a call whose buffers have the same length, and in place are the same. A nil want
// means that recv stays as it was.
func (t trial) transform(in, want []element, call pairwise) error {
	if t.inPlace {
		both := bufferOf(in)
		if err := call(both.slice(), both.slice()); err != nil {
			return err
		} else if want == nil {
			want = in
		}
		return both.holds("the buffer", want)
	}
	if want == nil {
		want = make([]element, len(in))
	}
	return apart(in, want, call)
}

func apart(in, want []element, call pairwise) error {
	send, recv := bufferOf(in), blank(len(want))
	if err := call(send.slice(), recv.slice()); err != nil {
		return err
	}
	return errors.Join(send.holds("send", in), recv.holds("recv", want))
}

func (t trial) gather(counts []int, receives bool, call pairwise) error {
	mine := t.data(t.me, 0, counts[t.me])
	if !receives {
		return apart(mine, nil, call)
	}
	if !t.inPlace {
		return apart(mine, t.gathered(counts), call)
	}
	all := blank(sum(counts))
	own := all.slice()[sum(counts[:t.me]):][:len(mine)]
	copy(own, mine)
	if err := call(own, all.slice()); err != nil {
		return err
	}
	return all.holds("recv", t.gathered(counts))
}

func (t trial) scatter(counts []int, call pairwise) error {
	mine := t.data(t.me, 0, counts[t.me])
	if t.me != t.root {
		return apart(nil, mine, call)
	}
	if !t.inPlace {
		return apart(t.gathered(counts), mine, call)
	}
	all := bufferOf(t.gathered(counts))
	if err := call(all.slice(), all.slice()[sum(counts[:t.me]):][:len(mine)]); err != nil {
		return err
	}
	return all.holds("send", t.gathered(counts))
}

// exchange checks an all-to-all in which count says how much one rank sends another.
func (t trial) exchange(count func(from, to int) int, call func(send []element, sendCounts []int, recv []element, recvCounts []int) error) error {
	var in, want []element
	var sendCounts, recvCounts []int
	for other := range t.size {
		sendCounts, recvCounts = append(sendCounts, count(t.me, other)), append(recvCounts, count(other, t.me))
		in, want = append(in, t.data(t.me, other<<20, sendCounts[other])...), append(want, t.data(other, t.me<<20, recvCounts[other])...)
	}
	both := func(send, recv []element) error { return call(send, sendCounts, recv, recvCounts) }
	if len(in) == len(want) {
		return t.transform(in, want, both)
	}
	return apart(in, want, both)
}

// A collective makes one call, and compares its result with the serial model's.
type collective struct {
	name string
	run  func(ctx context.Context, c *volley.Comm, t trial) error
}

var collectives = []collective{
	{"bcast", func(ctx context.Context, c *volley.Comm, t trial) error {
		buf := bufferOf(t.data(t.me, 0, t.n*t.size))
		if err := t.bcast(ctx, c, buf.slice()); err != nil {
			return err
		}
		return buf.holds("buf", t.data(t.root, 0, t.n*t.size))
	}},
	{"reduce", func(ctx context.Context, c *volley.Comm, t trial) error {
		var want []element
		if t.me == t.root {
			want = t.reduced(t.size, 0, t.n)
		}
		return t.transform(t.data(t.me, 0, t.n), want, func(send, recv []element) error { return t.reduce(ctx, c, send, recv, compose) })
	}},
	{"allreduce", func(ctx context.Context, c *volley.Comm, t trial) error {
		return t.transform(t.data(t.me, 0, t.n), t.reduced(t.size, 0, t.n), func(send, recv []element) error { return t.allreduce(ctx, c, send, recv, compose) })
	}},
	{"reduce_scatter", func(ctx context.Context, c *volley.Comm, t trial) error {
		in, want := t.data(t.me, 0, sum(t.counts)), t.reduced(t.size, sum(t.counts[:t.me]), t.counts[t.me])
		call := func(send, recv []element) error { return t.reduceScatter(ctx, c, send, recv, compose) }
		if t.inPlace {
			return t.transform(in, append(want, in[len(want):]...), call)
		}
		return apart(in, want, call)
	}},
	{"scan", func(ctx context.Context, c *volley.Comm, t trial) error {
		n := t.n * min(t.size, 4)
		return t.transform(t.data(t.me, 0, n), t.reduced(t.me+1, 0, n), func(send, recv []element) error { return volley.Scan(ctx, c, send, recv, compose) })
	}},
	{"exscan", func(ctx context.Context, c *volley.Comm, t trial) error {
		n := t.n * min(t.size, 4)
		var want []element
		if t.me > 0 {
			want = t.reduced(t.me, 0, n)
		}
		return t.transform(t.data(t.me, 0, n), want, func(send, recv []element) error { return volley.Exscan(ctx, c, send, recv, compose) })
	}},
	{"gather", func(ctx context.Context, c *volley.Comm, t trial) error {
		return t.gather(t.even(), t.me == t.root, func(send, recv []element) error { return volley.Gather(ctx, c, t.root, send, recv) })
	}},
	{"gatherv", func(ctx context.Context, c *volley.Comm, t trial) error {
		return t.gather(t.counts, t.me == t.root, func(send, recv []element) error { return volley.Gatherv(ctx, c, t.root, send, recv, t.counts) })
	}},
	{"scatter", func(ctx context.Context, c *volley.Comm, t trial) error {
		return t.scatter(t.even(), func(send, recv []element) error { return volley.Scatter(ctx, c, t.root, send, recv) })
	}},
	{"scatterv", func(ctx context.Context, c *volley.Comm, t trial) error {
		return t.scatter(t.counts, func(send, recv []element) error { return volley.Scatterv(ctx, c, t.root, send, t.counts, recv) })
	}},
	{"allgather", func(ctx context.Context, c *volley.Comm, t trial) error {
		return t.gather(t.even(), true, func(send, recv []element) error { return t.allgather(ctx, c, send, recv) })
	}},
	{"allgatherv", func(ctx context.Context, c *volley.Comm, t trial) error {
		return t.gather(t.counts, true, func(send, recv []element) error { return volley.Allgatherv(ctx, c, send, recv, t.counts) })
	}},
	{"alltoall", func(ctx context.Context, c *volley.Comm, t trial) error {
		return t.exchange(func(int, int) int { return t.n }, func(send []element, _ []int, recv []element, _ []int) error {
			return t.alltoall(ctx, c, send, recv)
		})
	}},
	{"alltoallv", func(ctx context.Context, c *volley.Comm, t trial) error {
		skew := 3
		if t.inPlace { // two ranks then swap equal amounts
			skew = 1
		}
		count := func(from, to int) int { return t.counts[(from+skew*to)%t.size] }
		return t.exchange(count, func(send []element, sendCounts []int, recv []element, recvCounts []int) error {
			return volley.Alltoallv(ctx, c, send, sendCounts, recv, recvCounts)
		})
	}},
}

// runAll runs each collective once, with a trial from draw.
func runAll(ctx context.Context, c *volley.Comm, draw func() trial) error {
	for _, collective := range collectives {
		t := draw()
		if err := collective.run(ctx, c, t); err != nil {
			return fmt.Errorf("%s with %+v: %w", collective.name, t, err)
		}
	}
	return c.Barrier(ctx)
}

// runRandom runs rounds of all collectives. The members of c give the same seed.
func runRandom(ctx context.Context, c *volley.Comm, seed uint64, rounds, most int) error {
	random := rand.New(rand.NewPCG(seed, uint64(c.Size())))
	for range rounds {
		if err := runAll(ctx, c, func() trial { return drawTrial(random, c, most) }); err != nil {
			return err
		}
	}
	return nil
}
