package sys

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (s *node[T]) depth() int {
	if s == nil {
		return 0
	}
	return 1 + max(s.below.depth(), s.above.depth())
}

func TestAnIndexStaysShallowAndInOrder(t *testing.T) {
	const count, size = 10_000, 4
	var index Index[int]
	var kept []int
	memory := make([]byte, count*size)
	block := func(i int) []byte { return memory[i*size:][:size-1] }
	for i := range count {
		index.Add(block(i), i)
	}
	assert.Less(t, index.root.depth(), 100)
	for _, i := range rand.Perm(count) {
		if i%3 == 0 {
			kept = append(kept, i)
			continue
		}
		value, found := index.Remove(block(i))
		require.True(t, found && value == i)
	}
	assert.Equal(t, slices.Sorted(slices.Values(kept)), slices.Collect(index.All()))
	for i := range count {
		value, offset, found := index.Find(block(i)[1:])
		require.Equal(t, i%3 == 0, found && value == i && offset == 1)
		_, _, found = index.Find(memory[i*size:][:size])
		require.False(t, found, "a buffer that runs past the end")
	}
}

// operations are the buffers of operations that are used again and again.
type operations struct {
	Buffers
	fields  [][]byte
	visited int
}

func (o *operations) start(i int, buf []byte) {
	o.fields[i] = buf
	o.Note(&o.fields[i])
}

func (o *operations) anyIn(memory []byte) bool {
	return o.AnyIn(memory, func(visit func(*[]byte)) int {
		for i := range o.fields {
			visit(&o.fields[i])
			o.visited++
		}
		return 0
	})
}

func TestBuffersAgreeWithASearch(t *testing.T) {
	const blocks, size = 64, 8
	random, memory, o := rand.New(rand.NewPCG(1, 1)), make([]byte, blocks*size), operations{fields: make([][]byte, 50)}
	for range 50_000 {
		block, i := memory[random.IntN(blocks)*size:][:size], random.IntN(len(o.fields))
		switch random.IntN(3) {
		case 0:
			o.start(i, block[random.IntN(size+1):])
		case 1:
			o.fields[i] = nil
		default:
			require.Equal(t, slices.ContainsFunc(o.fields, func(buf []byte) bool { return Overlap(buf, block) }), o.anyIn(block))
		}
	}
}

func TestBuffersCostAConstantForEachOperation(t *testing.T) {
	const count, rounds = 5000, 10
	memory, o := make([]byte, count), operations{fields: make([][]byte, count)}
	for i := range count * rounds {
		block := memory[i%count:][:1]
		o.fields[i%count] = nil
		require.False(t, o.anyIn(block))
		o.start(i%count, block)
	}
	assert.LessOrEqual(t, o.visited, count*rounds)

	for range 3 * count {
		o.start(0, memory)
	}
	assert.Zero(t, o.Buffers, "nothing is kept for a program that has stopped asking")
}
