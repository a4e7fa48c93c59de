package coll

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// queue enters calls, and postpones those that may not run. If collision is not 0, that call has the tag of the first.
func queue(count, collision int) (*Comm, []call) {
	c, calls := &Comm{brokenFrom: never, watchdog: watchdog{running: true}}, make([]call, count)
	for i := range calls {
		_ = c.enter(&calls[i], barrier, 0)
		if i > 0 && i == collision {
			calls[i].tag = calls[0].tag
		}
		if !c.mayRun(&calls[i]) {
			c.postpone(&calls[i], func() {})
		}
	}
	return c, calls
}

func TestCallsPassOneThatIsStuck(t *testing.T) {
	c, calls := queue(4*mostRunning, 0)
	for i := 1; i < len(calls); i++ {
		assert.Equal(t, max(len(calls)-(i-1)-mostRunning, 0), c.postponed)
		assert.Nil(t, calls[i].admit, "call %d", i)
		c.leave(&calls[i])
	}
}

func TestCallsWaitBehindOneWhoseTagIsInUse(t *testing.T) {
	c, calls := queue(mostRunning+3, mostRunning)
	for i := 1; i < mostRunning; i++ {
		c.leave(&calls[i])
	}
	assert.Equal(t, 3, c.postponed)
	assert.False(t, c.mayRun(&calls[mostRunning+1]))
	c.leave(&calls[0])
	assert.Zero(t, c.postponed)
}
