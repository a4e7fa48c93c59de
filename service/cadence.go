package service

import "time"

const (
	// A message is part of a burst if it comes within burstGap of the end of the last one's sending, or within half the time that
	// took. mostBurst of those in a row start a stream.
	burstGap, mostBurst = 2 * time.Microsecond, 8
	// checkTime is how long a stream may go without a poll before its publisher makes one.
	checkTime = 20 * time.Microsecond
	// A stream that has no more than fewMessages in that time is over. Each weightBytes count as another message.
	fewMessages, weightBytes = 3, 2 << 10
	// mostSkipped is how many messages of a stream share one reading of the clock.
	mostSkipped = 64
)

// A cadence decides who relays a topic's messages: the publisher, or during a stream the poller. It reads no clock.
type cadence struct {
	beganAt, sentAt time.Duration // of the publisher's last sending
	burst           int

	checkedAt        time.Duration
	messages, lookAt int // since then; and at which to read the clock
}

// isLone reports whether the publisher is to send a message itself. If not, a stream begins.
func (c *cadence) isLone(now time.Duration) bool {
	c.burst++
	if now-c.sentAt > max(burstGap, (c.sentAt-c.beganAt)/2) {
		c.burst = 0
	}
	c.beganAt, c.sentAt, c.checkedAt, c.messages, c.lookAt = now, now, now, 0, 0
	return c.burst < mostBurst
}

// count takes a message of a stream, and reports whether to call check.
func (c *cadence) count(length int) (due bool) {
	c.messages += 1 + length/weightBytes
	return c.messages >= c.lookAt
}

// check reports whether the publisher is to see that somebody polls, and whether the stream is over.
func (c *cadence) check(now time.Duration) (due, over bool) {
	since := now - c.checkedAt
	if since < checkTime {
		c.lookAt = c.messages + min(c.messages/2, mostSkipped)
		return false, false
	}
	over = time.Duration(c.messages)*checkTime <= fewMessages*since
	c.checkedAt, c.messages, c.lookAt = now, 0, 0
	return true, over
}
