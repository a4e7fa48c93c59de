//go:build amd64 && !race

package ring

import (
	"sync/atomic"
	"unsafe"
)

// publish stores a record's word after its bytes. Here stores keep their order, so a plain one does.
// It follows the bytes so closely that a polling reader cannot take the line away between them, as it
// can while an atomic store waits for the earlier ones.
func publish(word *atomic.Uint64, value uint64) { *(*uint64)(unsafe.Pointer(word)) = value }

// A fence keeps what was published ahead of later loads.
type fence struct{ passes atomic.Uint32 }

func (f *fence) pass() { f.passes.Add(1) }
