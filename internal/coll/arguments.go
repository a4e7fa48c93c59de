package coll

import (
	"reflect"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/sys"
)

// A checker validates a call's arguments, and keeps the first error.
type checker struct {
	comm *Comm
	err  error
}

func check[T any](c *Comm) checker {
	if !sys.IsPlain[T]() {
		return checker{c, core.Invalidf("%v holds pointers", reflect.TypeFor[T]())}
	}
	return checker{comm: c}
}

func (k *checker) root(root int) {
	if k.err == nil && (root < 0 || root >= k.comm.Size) {
		k.err = core.Invalidf("root %d is not from 0 to %d", root, k.comm.Size-1)
	}
}

func (k *checker) length(name string, have, want int) {
	if k.err == nil && have != want {
		k.err = core.Invalidf("%s has %d elements, not %d", name, have, want)
	}
}

func (k *checker) op(given bool) {
	if k.err == nil && !given {
		k.err = core.Invalidf("the operation is nil")
	}
}

// counts checks that the counts add up to length, and returns this member's count.
func (k *checker) counts(name string, counts []int, buffer string, length int) (mine int) {
	k.length(name, len(counts), k.comm.Size)
	left := length
	for rank, count := range counts {
		if k.err == nil && (count < 0 || count > left) {
			k.err = core.Invalidf("%s[%d] is %d, with %d of the %d elements of %s left", name, rank, count, left, length, buffer)
		}
		left -= count
	}
	k.length(buffer, length, length-left)
	if k.err != nil {
		return 0
	}
	return counts[k.comm.Rank]
}

// unalias returns the operand to use. If send partly overlaps recv, it is copied there, and the call runs in place.
func (t *team) unalias(send, recv []byte) []byte {
	if sys.SameStart(send, recv) || !sys.Overlap(send, recv) {
		return send
	}
	t.copy(recv, send)
	return recv
}
