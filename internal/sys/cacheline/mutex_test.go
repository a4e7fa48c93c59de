package cacheline

import (
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAMutexExcludes(t *testing.T) {
	var m Mutex
	var all sync.WaitGroup
	const goroutines, each = 8, 3000
	count := 0
	for range goroutines {
		all.Go(func() {
			for i := range each {
				m.Lock()
				seen := count
				if i%100 == 0 {
					runtime.Gosched()
				}
				count = seen + 1
				m.Unlock()
			}
		})
	}
	all.Wait()
	assert.Equal(t, goroutines*each, count)
}

// waitFor has a goroutine sleep in Await. It takes the lock, and keeps it until release is called.
func waitFor(m *Mutex, patience time.Duration) (release func()) {
	proceed := make(chan struct{})
	var waiter sync.WaitGroup
	waiter.Go(func() {
		m.Await(m.spin, patience)
		<-proceed
		m.Unlock()
	})
	synctest.Wait()
	return func() {
		close(proceed)
		waiter.Wait()
	}
}

func TestAParkedWaiterIsWokenAndComesNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m Mutex
		for _, missed := range []bool{false, true} {
			m.Lock()
			began, release := time.Now(), waitFor(&m, 0)
			if missed {
				m.held.Store(0)
			} else {
				m.Unlock()
			}
			assert.False(t, m.TryLock())
			release()
			assert.Equal(t, missed, time.Since(began) == ParkTime)
		}
	})
}

func TestAWaiterMayBePassedOnlyWhileItsPatienceLasts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m Mutex
		m.Lock()
		release := waitFor(&m, ParkTime)
		m.held.Store(0)
		assert.True(t, m.TryLock())
		time.Sleep(ParkTime)
		synctest.Wait()
		m.held.Store(0)
		assert.False(t, m.TryLock())
		release()
		assert.True(t, m.TryLock())
	})
}
