// Package shm is the transport between processes that share a kernel and a network namespace. The package is
// volley's own, and may change.
//
// Two peers share a sealed memfd with a ring for each direction. It is passed over an abstract
// Unix socket, which also wakes a sleeping peer and, by closing, reports a dead one. So nothing is
// left behind and /dev/shm is not used. Long messages go straight from one address space to the
// other where the kernel allows it, with both processes copying. The memory of Alloc and of windows is
// passed over the socket too, and mapped.
package shm

import (
	"errors"
	"math/bits"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/ring"
	"github.com/volley/volley/internal/param"
)

var (
	ringSizeParam = param.New("shm_ring_size", "0",
		"Bytes in each direction between two ranks: a power of two. 0 is 512KiB, or 64KiB in jobs of over 4 ranks.",
		parseRingSize)
	eagerParam = param.New("shm_eager_limit", "128KiB",
		"The longest message that may go through shared memory before its receive is posted.",
		param.Size(0, 1<<30))
	singleCopyParam = param.New("shm_single_copy", "on",
		"Copy long messages straight between processes, where the kernel allows it.",
		param.Bool)
)

func parseRingSize(text string) (int, error) {
	size, err := param.Size(0, ring.MaxSize)(text)
	if err != nil || size != 0 && !validRingSize(size) {
		return 0, errors.New("want 0, or a power of two from 2KiB to 64MiB")
	}
	return size, nil
}

func validRingSize(size int) bool {
	return size >= ring.MinSize && size <= ring.MaxSize && bits.OnesCount(uint(size)) == 1
}

type config struct {
	ringSize, eager int
	singleCopy      bool
}

// New returns a transport that has yet to be opened.
func New(params param.Values) btl.Transport {
	return &transport{config: config{ringSizeParam.Get(params), eagerParam.Get(params), singleCopyParam.Get(params)}}
}

// SingleCopy reports whether the transport will try to use its peers' memory, and they this process's.
func SingleCopy(params param.Values) bool { return singleCopyParam.Get(params) }

func (*transport) Info() btl.Info { return btl.Info{Name: "shm", Exclusivity: btl.ExclusivityShm} }
