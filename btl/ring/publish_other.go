//go:build !amd64 || race

package ring

import "sync/atomic"

// publish stores a record's word after its bytes, and ahead of later atomic loads.
func publish(word *atomic.Uint64, value uint64) { word.Swap(value) }

// A fence has nothing to add to that.
type fence struct{}

func (*fence) pass() {}
