package coll

// blocks divides a buffer among the members of a team: evenly, or at given offsets.
type blocks struct {
	offsets        []int // one more than there are blocks; nil if they are even
	total          int
	length, longer int // of an even block; and how many of the first have one more
}

func evenBlocks(total, number int) blocks {
	return blocks{total: total, length: total / number, longer: total % number}
}

// countedBlocks scales counts by unit.
func (t *team) countedBlocks(counts []int, unit int) blocks {
	offsets := scratchOf[int](t, len(counts)+1)
	offsets[0] = 0
	for i, count := range counts {
		offsets[i+1] = offsets[i] + count*unit
	}
	return blocks{offsets: offsets, total: offsets[len(counts)]}
}

// start returns where block i starts, or for the one after the last, where that ends.
func (b *blocks) start(i int) int {
	if b.offsets != nil {
		return b.offsets[i]
	}
	return i*b.length + min(i, b.longer)
}

// span returns the part of buf that holds the blocks from first up to end.
func span[T any](buf []T, b *blocks, first, end int) []T { return buf[b.start(first):b.start(end)] }

func block[T any](buf []T, b *blocks, i int) []T { return span(buf, b, i, i+1) }
