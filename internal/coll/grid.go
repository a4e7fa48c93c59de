package coll

import (
	"context"
	"slices"

	"github.com/volley/volley/internal/core"
)

// AgreeOnGrid returns a copy of dims with its zeros filled, once every member has begun the call with the same grid.
func (c *Comm) AgreeOnGrid(ctx context.Context, dims []int, periodic []bool) ([]int, error) {
	sides, invalid := fillDims(c.Size, dims)
	if periodic != nil && len(periodic) != len(dims) {
		invalid = core.Invalidf("periodic has length %d, but dims has length %d", len(periodic), len(dims))
	}
	digest := digestOfAll(sides...)
	for dim, wraps := range periodic {
		if wraps {
			digest = mix(digest, ^uint64(dim)) // the complement cannot be taken for a side
		}
	}
	t, ok := c.begin(ctx, Grid, digest, invalid)
	if ok {
		t.allreduceAll(nil, nil, &highest)
	}
	return sides, t.end()
}

// fillDims returns a copy of dims whose zeros are replaced, so that its product is size.
func fillDims(size int, dims []int) ([]int, error) {
	if dim := slices.IndexFunc(dims, func(side int) bool { return side < 0 }); dim >= 0 {
		return nil, core.Invalidf("dims[%d] is %d, which is negative", dim, dims[dim])
	}
	given, zeros := 1, 0
	for _, side := range dims {
		switch {
		case side == 0:
			zeros++
		case side > size/given: // a division, because the product could overflow
			return nil, core.Invalidf("dims %v need more than the communicator's %d ranks", dims, size)
		default:
			given *= side
		}
	}
	if zeros == 0 && given != size {
		return nil, core.Invalidf("the product of dims %v is %d, but the communicator has %d ranks", dims, given, size)
	}
	if size%given != 0 {
		return nil, core.Invalidf("the sides given in dims %v multiply to %d, which does not divide the communicator's %d ranks", dims, given, size)
	}
	sides, factors := slices.Clone(dims), evenFactors(size/given, zeros)
	for dim := range sides {
		if sides[dim] == 0 {
			sides[dim], factors = factors[0], factors[1:]
		}
	}
	return sides, nil
}

// evenFactors returns count factors whose product is n, in non-increasing order. The largest and the smallest differ as
// little as they can, and of several such lists it is the first in lexicographic order. count may be 0 only if n is 1.
func evenFactors(n, count int) []int {
	if n == 1 {
		return slices.Repeat([]int{1}, count)
	}
	divisors := divisorsOf(n)[1:]
	var best []int
	bestSpread := n

	// search tries, in lexicographic order, each way to extend chosen by factors of rest that are above 1 and at most limit.
	var search func(chosen []int, rest, limit int)
	search = func(chosen []int, rest, limit int) {
		if rest == 1 {
			smallest := limit
			if len(chosen) < count {
				smallest = 1
			}
			if spread := chosen[0] - smallest; spread < bestSpread {
				best, bestSpread = slices.Clone(chosen), spread
			}
			return
		}
		if len(chosen) == count {
			return
		}
		for _, d := range divisors {
			if d > min(limit, rest) {
				break
			}
			canImprove := len(chosen) == 0 || chosen[0]-d < bestSpread
			if canImprove && rest%d == 0 {
				search(append(chosen, d), rest/d, d)
			}
		}
	}
	search(nil, n, n)
	return append(best, slices.Repeat([]int{1}, count-len(best))...)
}

// divisorsOf returns the divisors of n in increasing order.
func divisorsOf(n int) []int {
	var divisors []int
	for d := 1; d <= n/d; d++ {
		if n%d == 0 {
			divisors = append(divisors, d, n/d)
		}
	}
	slices.Sort(divisors)
	return slices.Compact(divisors)
}
