package coll

// blocks divides a buffer among the members of a team: evenly, or at given offsets.
type blocks struct {
	offsets      []int // one more than there are blocks; nil if they are even
	total        int
	length       int // of an even block
	longer, unit int // how many of the first have one more element, and its size
}

// evenBlocks divides total bytes, which are elements of unit bytes.
func evenBlocks(total, number, unit int) blocks {
	return blocks{total: total, length: total / unit / number * unit, longer: total / unit % number, unit: unit}
}

func equalBlocks(length, number int) blocks { return blocks{total: length * number, length: length} }

// countedBlocks scales counts by unit.
func (t *team) countedBlocks(counts []int, unit int) blocks {
	offsets := t.ints(len(counts) + 1)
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
	return i*b.length + min(i, b.longer)*b.unit
}

// span returns the part of buf that holds the blocks from first up to end.
func span(buf []byte, b *blocks, first, end int) []byte { return buf[b.start(first):b.start(end)] }

func block(buf []byte, b *blocks, i int) []byte { return span(buf, b, i, i+1) }
