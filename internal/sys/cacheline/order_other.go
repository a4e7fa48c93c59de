//go:build !amd64 || race

package cacheline

import "sync/atomic"

// Publish stores a word after all earlier loads and stores, and ahead of later atomic loads.
func Publish(word *atomic.Uint64, value uint64) { word.Swap(value) }

// A Fence has nothing to add to that.
type Fence struct{}

// Pass follows Publish.
func (*Fence) Pass() {}

// LoadAfter loads a word after all earlier loads, plain ones included. On arm64 those can pass an atomic load, but no atomic store.
func LoadAfter(word *atomic.Uint64) uint64 {
	var barrier atomic.Uint32
	barrier.Swap(1)
	return word.Load()
}
