package bml

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestEveryCallsUntilStopHasReturned(t *testing.T) {
	const period, callTime = 10 * time.Second, 2 * time.Second
	for stopAt, want := range map[time.Duration]int{5 * time.Second: 0, 11 * time.Second: 1, 15 * time.Second: 1, 30 * time.Second: 2} {
		synctest.Test(t, func(t *testing.T) {
			calls := 0
			stop := every(period, func() {
				<-time.After(callTime)
				calls++
			})
			<-time.After(stopAt)
			stop()
			assert.Equal(t, want, calls, "stopped at %v", stopAt)
			<-time.After(3 * period)
			assert.Equal(t, want, calls, "long after a stop at %v", stopAt)
		})
	}
}
