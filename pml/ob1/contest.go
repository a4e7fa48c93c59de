package ob1

import (
	"math/bits"
	"time"
)

// Which is quicker for a message of some tens of KiB: two copies through the ring, or one by the kernel?
// That depends on whether the two processes' cores share a cache, which changes as they are moved. So
// the sender keeps timing both.

type way uint8

const (
	piped way = iota
	fetched
)

const (
	timedEvery = 8   // of the leader's messages
	trialEvery = 256 // the other way then gets two, and the second is timed, since the first warms the caches
)

// A contest is for the messages to one peer whose lengths have the same number of bits.
type contest struct {
	count   uint32
	started time.Duration    // since epoch, if the last message is being timed
	pace    [2]time.Duration // for a MiB; 0 until it has been timed
}

// contests has those from 8 KiB up. The last is for all that are longer.
type contests [8]contest

func (c *contests) of(length int) *contest { return &c[min(bits.Len(uint(length-1)>>14), len(c)-1)] }

func (c *contest) leader() way {
	if c.pace[fetched] != 0 && c.pace[fetched] < c.pace[piped] {
		return fetched
	}
	return piped
}

// next says how to send a message, and whether to time it. The very first is fetched, and so waits for its receive:
// a program that counts on it not waiting finds out at once.
func (c *contest) next() (w way, timed bool) {
	step := c.count % trialEvery
	c.count++
	if step < 2 {
		return 1 - c.leader(), step == 1
	}
	return c.leader(), c.count%timedEvery == 0
}

// start is next for a message that is about to go. One that is fetched behind others would time those too.
func (c *contest) start(alone bool) way {
	w, timed := c.next()
	if c.started = 0; timed && (alone || w == piped) {
		c.started = time.Since(epoch)
	}
	return w
}

// finish is called when a send has succeeded.
func (c *contest) finish(w way, length int) {
	if c.started != 0 {
		c.record(w, length, time.Since(epoch)-c.started)
		c.started = 0
	}
}

// record believes good news at once. The leader's bad news may be a mere interruption, so it has to last.
func (c *contest) record(w way, length int, took time.Duration) {
	pace, old := max(min(took, time.Second)<<20/time.Duration(length), 1), c.pace[w]
	if old != 0 && w == c.leader() {
		pace = min(pace, old+old/4)
	}
	c.pace[w] = pace
}
