package service

import "time"

const (
	// A message that comes within burstGap of the end of the last one's system call would have been worth waiting for.
	burstGap = 2 * time.Microsecond
	// mostBurst such messages in a row make a stream.
	mostBurst = 8
	// checkTime is how long a stream may go without a poll before its publisher makes one.
	checkTime = 20 * time.Microsecond
	// mostSkipped is how many short messages of a stream share one reading of the clock. Each skipWeight bytes count as another.
	mostSkipped, skipWeight = 64, 512
)

// A cadence decides who relays a topic's messages. It reads no clock.
type cadence struct {
	sentAt time.Duration // when the publisher last finished sending
	burst  int

	checkedAt       time.Duration
	skipped, stride int
}

// isLone reports whether the publisher is to send a message itself. If not, a stream begins.
func (c *cadence) isLone(now time.Duration) bool {
	c.burst++
	if now-c.sentAt > burstGap {
		c.burst = 0
	}
	c.checkedAt, c.stride = now, 0
	return c.burst < mostBurst
}

// count takes a message of a stream, and reports whether to call isCheckDue.
func (c *cadence) count(length int) (due bool) {
	c.skipped += 1 + length/skipWeight
	return c.skipped > c.stride
}

// isCheckDue reports whether the publisher is to see that somebody polls. The quicker messages come, the less often it is asked.
func (c *cadence) isCheckDue(now time.Duration) bool {
	c.skipped = 0
	since := now - c.checkedAt
	switch {
	case since < checkTime:
		c.stride = min(2*c.stride+1, mostSkipped)
		return false
	case since > 2*checkTime:
		c.stride = 0
	}
	c.checkedAt = now
	return true
}
