//go:build amd64 && !race

package cacheline

import (
	"sync/atomic"
	"unsafe"
)

// Publish stores a word after all earlier loads and stores. Here those keep their order, so a plain store does.
// It follows them so closely that a polling reader cannot take the line away in between, as it
// can while an atomic store waits for the earlier ones.
func Publish(word *atomic.Uint64, value uint64) { *(*uint64)(unsafe.Pointer(word)) = value }

// A Fence keeps what was published ahead of later loads.
type Fence struct{ passes atomic.Uint32 }

// Pass follows Publish.
func (f *Fence) Pass() { f.passes.Add(1) }

// LoadAfter loads a word after all earlier loads, plain ones included. Here every load does.
func LoadAfter(word *atomic.Uint64) uint64 { return word.Load() }
