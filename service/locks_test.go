package service

import (
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/internal/testing/testenv"
)

func TestAWriterLockExcludes(t *testing.T) {
	testenv.Watchdog(t)
	var l writerLock
	const goroutines, each = 8, 3000
	count := 0
	testenv.Together(goroutines, func(int) error {
		for i := range each {
			l.Lock()
			seen := count
			if i%100 == 0 {
				runtime.Gosched()
			}
			count = seen + 1
			l.Unlock()
		}
		return nil
	})
	assert.Equal(t, goroutines*each, count)
}

func TestABiasedLockExcludes(t *testing.T) {
	ctx := testenv.Watchdog(t)
	var l biasedLock
	for runtime.GOOS == "linux" && !sys.CanFenceThreads() {
		require.NoError(t, ctx.Err())
		runtime.Gosched()
	}
	var engine sync.Mutex
	const each = 20_000
	count := 0
	testenv.Together(2, func(side int) error {
		for range each {
			if side == 0 {
				biased := l.enter()
				if biased {
					count++
				}
				l.leave()
				if biased {
					continue
				}
			}
			engine.Lock()
			if side == 0 {
				l.setLight(count > each)
				l.set(true)
			} else {
				l.revoke()
			}
			count++
			engine.Unlock()
		}
		return nil
	})
	assert.Equal(t, 2*each, count)
}
