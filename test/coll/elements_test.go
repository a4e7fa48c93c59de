package coll_test

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/internal/sys/race"
	"github.com/volley/volley/internal/testing/testenv"
)

// joinEnds keeps the first byte of the left element, takes the last of the right one, and adds the second. It does not commute, and
// goes wrong on a slice that starts within an element.
func joinEnds[T any](acc, in []T) {
	left, right, size := sys.Bytes(acc), sys.Bytes(in), sys.Sizeof[T]()
	for at := 0; at < len(left); at += size {
		left[at+1] += right[at+1]
		left[at+size-1] = right[at+size-1]
	}
}

// checkElements makes each reduction of n elements, with send and recv apart, the same, and one element out of step either way.
func checkElements[T any](j *job, n int) {
	members, size := len(j.processes), sys.Sizeof[T]()
	operands, prefixes := make([][]T, members), make([][]T, members)
	for rank := range members {
		operands[rank] = make([]T, n)
		copy(sys.Bytes(operands[rank]), testenv.Noise(rank, n*size))
		prefixes[rank] = slices.Clone(operands[0])
		for _, operand := range operands[1 : rank+1] {
			joinEnds(prefixes[rank], operand)
		}
	}
	total, counts := prefixes[members-1], make([]int, members)
	counts[0], counts[members-1] = n/3, n-n/3
	j.each(func(rank int) error {
		c, op, memory := j.world(rank), joinEnds[T], make([]T, 2*n+1)
		var atRoot, before []T
		if rank == 1 {
			atRoot = total
		}
		if rank > 0 {
			before = prefixes[rank-1]
		}
		share := total[min(rank, 1)*counts[0]:][:counts[rank]]
		for i, call := range []struct {
			want []T
			run  func(send, recv []T) error
		}{
			{total, func(send, recv []T) error { return volley.Allreduce(j.ctx, c, send, recv, op) }},
			{total, func(send, recv []T) error { return wait(j.ctx, volley.Iallreduce(c, send, recv, op)) }},
			{atRoot, func(send, recv []T) error { return volley.Reduce(j.ctx, c, 1, send, recv, op) }},
			{atRoot, func(send, recv []T) error { return wait(j.ctx, volley.Ireduce(c, 1, send, recv, op)) }},
			{share, func(send, recv []T) error { return volley.ReduceScatter(j.ctx, c, send, recv[:len(share)], counts, op) }},
			{share, func(send, recv []T) error {
				return wait(j.ctx, volley.IreduceScatter(c, send, recv[:len(share)], counts, op))
			}},
			{prefixes[rank], func(send, recv []T) error { return volley.Scan(j.ctx, c, send, recv, op) }},
			{before, func(send, recv []T) error { return volley.Exscan(j.ctx, c, send, recv, op) }},
		} {
			for _, at := range []int{n + 1, 1, 0, 2} {
				send, recv := memory[1:][:n], memory[at:][:n]
				copy(send, operands[rank])
				if err := call.run(send, recv); err != nil {
					return err
				}
				assert.True(j.t, bytes.Equal(sys.Bytes(call.want), sys.Bytes(recv[:len(call.want)])),
					"call %d at rank %d of %d, on %d elements of %d bytes, with recv at %d", i, rank, members, n, size, at)
			}
		}
		return nil
	})
}

func TestReductionsKeepElementsOfAnySizeWhole(t *testing.T) {
	t.Parallel()
	for _, hosts := range []string{"aa", "aaa", "aabbb"} {
		j := setups[0].startOn(t, hosts)
		checkElements[struct{}](j, 100_000)
		checkElements[[3]byte](j, 1)
		checkElements[[3]byte](j, 5501)
		checkElements[[8193]byte](j, 1)
		checkElements[[8193]byte](j, 41)
		checkElements[[140_001]byte](j, 1)
		checkElements[[140_001]byte](j, 3)
	}
}

// Only ranks that share memory do a long Allreduce in segments.
func TestTransportsGiveTheSameBits(t *testing.T) {
	t.Parallel()
	for _, members := range []int{2, 4} {
		var results [][]byte
		for _, s := range setups {
			j, sums := s.start(t, members), make([][]float64, members)
			j.each(func(rank int) error {
				random := rand.New(rand.NewPCG(6, uint64(rank)))
				for range 50_001 {
					sums[rank] = append(sums[rank], math.Ldexp(random.NormFloat64(), random.IntN(30)))
				}
				return volley.Allreduce(j.ctx, j.world(rank), sums[rank], sums[rank], func(acc, in []float64) {
					for i := range acc {
						acc[i] += in[i] / 3 // so that order and grouping both show
					}
				})
			})
			results = append(results, volley.Bytes(sums[0]))
			assert.True(t, bytes.Equal(results[0], results[len(results)-1]), "%d members on %s", members, s.name)
		}
	}
}

func TestAClosureAsTheOpDoesNotAllocate(t *testing.T) {
	if race.Enabled {
		t.Skip("the race detector allocates")
	}
	const runs = 50
	j := setups[0].start(t, 3)
	j.each(func(rank int) (err error) {
		c, one, each, ones := j.world(rank), []int{1}, make([]int, 3), []int{1, 1, 1}
		round := func() {
			modulus := 7 + len(one)
			op := func(acc, in []int) { acc[0] = (acc[0] + in[0]) % modulus }
			err = errors.Join(err, volley.Allreduce(j.ctx, c, one, one, op), volley.Reduce(j.ctx, c, 1, one, one, op),
				volley.ReduceScatter(j.ctx, c, each, one, ones, op), volley.Scan(j.ctx, c, one, one, op), volley.Exscan(j.ctx, c, one, one, op))
		}
		for range runs {
			round()
		}
		if rank == 0 { // which counts for the whole process
			assert.Zero(t, testing.AllocsPerRun(runs-1, round))
		}
		for i := 0; i < runs && rank != 0; i++ {
			round()
		}
		return err
	})
}
