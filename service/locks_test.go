package service

import (
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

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

func TestAParkedWaiterIsWokenAndComesNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l writerLock
		for _, missed := range []bool{false, true} {
			l.Lock()
			began, proceed := time.Now(), make(chan struct{})
			done := inBackground(func() {
				l.Lock()
				<-proceed
				l.Unlock()
			})
			synctest.Wait()
			if missed {
				l.held.Store(0)
			} else {
				l.Unlock()
			}
			assert.False(t, l.TryLock())
			close(proceed)
			<-done
			assert.Equal(t, missed, time.Since(began) == parkTime)
		}
	})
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
