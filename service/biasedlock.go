package service

import (
	"runtime"
	"sync/atomic"

	"github.com/volley/volley/internal/sys/cacheline"
)

// A biasedLock lets one goroutine, its owner, do without the engine's lock until another that holds that revokes the bias.
// That costs the owner one fence, and a sync.Mutex two, which would be most of the time of a short message. It starts out revoked.
type biasedLock struct{ inside, biased atomic.Uint64 }

// enter is a full fence. leave follows, whatever it returns.
func (l *biasedLock) enter() (biased bool) {
	l.inside.Swap(1)
	return l.biased.Load() != 0
}

func (l *biasedLock) leave() { cacheline.Publish(&l.inside, 0) }

// revoke waits for the owner to leave.
func (l *biasedLock) revoke() {
	l.biased.Swap(0)
	for l.inside.Load() != 0 {
		runtime.Gosched()
	}
}

// set is for the owner, who needs the engine's lock for true.
func (l *biasedLock) set(biased bool) {
	var word uint64
	if biased {
		word = 1
	}
	cacheline.Publish(&l.biased, word)
}
