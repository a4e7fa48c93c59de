package monitor

import (
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/volley/volley/internal/core"
)

// A short message costs one atomic addition, to the word of its size class:
//
//	63        42 41                0
//	[ messages  |      bytes       ]
//
// Either field has room for 2^22 messages. A sender that finds 2^16 there empties the word before it adds
// again, so it would take four million senders at once to overflow one.
const (
	shortClasses = 21 // under 1 MiB. Beside the copying of a longer message, a lock costs nothing.
	byteBits     = 42
	oneMessage   = 1 << byteBits
	spillAt      = oneMessage << 16
)

// A counter holds one kind of traffic to one peer.
type counter struct {
	recent [shortClasses]atomic.Uint64

	mu    sync.Mutex
	bytes uint64
	sizes [core.SizeClasses]uint64
}

func (c *counter) add(length int) {
	class := bits.Len(uint(length))
	if class >= shortClasses || c.recent[class].Add(oneMessage+uint64(length)) >= spillAt {
		c.addSlowly(class, length)
	}
}

func (c *counter) addSlowly(class, length int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if class < shortClasses {
		c.spill(class)
		return
	}
	c.sizes[class]++
	c.bytes += uint64(length)
}

func (c *counter) spill(class int) {
	word := c.recent[class].Swap(0)
	c.sizes[class] += word / oneMessage
	c.bytes += word % oneMessage
}

// read returns totals that agree with each other, whoever is adding meanwhile.
func (c *counter) read() core.Traffic {
	c.mu.Lock()
	defer c.mu.Unlock()
	for class := range c.recent {
		c.spill(class)
	}
	traffic := core.Traffic{Bytes: c.bytes, Sizes: slices.Clone(c.sizes[:])}
	for _, count := range c.sizes {
		traffic.Messages += count
	}
	return traffic
}

func (c *counter) reset() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for class := range c.recent {
		c.recent[class].Store(0)
	}
	c.bytes, c.sizes = 0, [core.SizeClasses]uint64{}
}
