package service

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAStallLastsForTheTimeoutOrUntilALinkCouldHaveRecovered(t *testing.T) {
	length := func(timeout time.Duration, inOutage bool) (d time.Duration) {
		for s := (stall{}); !s.isOver(); d += timeout / stallLooks {
			s.look(timeout, inOutage)
		}
		return d
	}
	assert.Equal(t, 11250*time.Millisecond, length(10*time.Second, false))
	assert.Equal(t, 11250*time.Millisecond, length(10*time.Second, true))
	assert.Equal(t, 1125*time.Millisecond, length(time.Second, false))
	assert.Equal(t, 3375*time.Millisecond, length(time.Second, true))
}
