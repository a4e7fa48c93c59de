package service

import (
	"runtime"
	"sync/atomic"

	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/internal/sys/cacheline"
)

// A biasedLock lets one goroutine, its owner, do without the engine's lock until another that holds that revokes the bias.
// A sync.Mutex would take two fences, and so most of the time of a short message. It starts out revoked.
type biasedLock struct {
	inside, biased atomic.Uint64
	fence          cacheline.Fence
	light          bool // the owner takes no fence, and so revoke has the kernel interrupt it
}

// enter is followed by leave, whatever it returns.
func (l *biasedLock) enter() (biased bool) {
	cacheline.Publish(&l.inside, 1)
	if !l.light {
		l.fence.Pass()
	}
	return l.biased.Load() != 0
}

func (l *biasedLock) leave() { cacheline.Publish(&l.inside, 0) }

// revoke waits for the owner to leave.
func (l *biasedLock) revoke() {
	if was := l.biased.Swap(0); was != 0 && l.light {
		sys.FenceThreads()
	}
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

// setLight is for the owner, with the engine's lock. It suits a bias that is seldom revoked.
func (l *biasedLock) setLight(light bool) { l.light = light && sys.CanFenceThreads() }
