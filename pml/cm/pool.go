package cm

import "math/bits"

// mostSpare bounds each list of operations, so that a peak does not hold its memory for good.
const mostSpare = 1 << 13

type pools struct {
	spareSends    []*sendOp
	spareReceives []*recvOp
	spareMessages []*message
	buffers       [bits.UintSize][][]byte // by the logarithm of their capacity
	poolLimit     int                     // of bytes, for each size
}

// pop returns the zero value if the stack is empty.
func pop[T any](stack *[]T) (top T) {
	if last := len(*stack) - 1; last >= 0 {
		top, (*stack)[last] = (*stack)[last], top
		*stack = (*stack)[:last]
	}
	return top
}

func spare[T any](stack *[]T, item T) {
	if len(*stack) < mostSpare {
		*stack = append(*stack, item)
	}
}

func sizeClass(size int) int { return bits.Len(uint(max(size, 32) - 1)) }

func (p *pools) buffer(size int) []byte {
	if b := pop(&p.buffers[sizeClass(size)]); b != nil {
		return b[:size]
	}
	return make([]byte, size, 1<<sizeClass(size))
}

func (p *pools) copyOf(b []byte) []byte { return append(p.buffer(len(b))[:0], b...) }

func (p *pools) recycle(b []byte) {
	if stack := &p.buffers[sizeClass(cap(b))]; b != nil && len(*stack)*cap(b) < p.poolLimit/8 {
		spare(stack, b)
	}
}
