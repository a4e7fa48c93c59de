package ob1

import (
	"math/bits"
	"time"
)

// A long message over shared memory can be copied twice, in a pipeline through the ring, or once by the kernel. Which is quicker depends
// on whether the two processes' cores share a cache, which changes as they are moved, and on whether the sender is there to do its
// half. So both ways are timed, again and again. A sender does that for the messages that it may send unasked, and a receiver for
// those that are announced.

type protocol uint8

const (
	pipelined protocol = iota
	rendezvous
)

const (
	// After trialEvery messages the slower protocol gets two, and the second is timed, since the first warms the caches.
	trialEvery = 256
	// Trials that are hopeless times slower, again and again, are made up to 2^mostBackOff times more seldom.
	hopeless, mostBackOff = 8, 5
	// timedEvery is for the faster protocol's messages, unless they are long enough for the clock to cost nothing.
	timedEvery, alwaysTimed = 8, 256 << 10
)

// A tuner is for the messages of one peer and direction whose lengths have the same number of bits.
type tuner struct {
	count    int              // of messages since the last trial began
	hopeless int              // trials in a row that were
	started  time.Duration    // since epoch, if the last message is being timed
	pace     [2]time.Duration // for a MiB; 0 until it has been timed
}

// tuners has those from 8 KiB up. The last is for all that are longer.
type tuners [12]tuner

func (t *tuners) of(length int) *tuner { return &t[min(bits.Len(uint(length-1)>>14), len(t)-1)] }

func (t *tuner) faster() protocol {
	if t.pace[rendezvous] != 0 && t.pace[rendezvous] < t.pace[pipelined] {
		return rendezvous
	}
	return pipelined
}

// next says how to move a message, and whether to time it. The very first is a rendezvous, and so waits for its receive:
// a program that counts on it not waiting finds out at once.
func (t *tuner) next() (p protocol, timed bool) {
	faster := t.faster()
	if t.count >= trialEvery<<min(max(t.hopeless-1, 0), mostBackOff) {
		t.count = 0
	}
	t.count++
	if t.count <= 2 {
		return 1 - faster, t.count == 2
	}
	return faster, t.count%timedEvery == 0
}

// start is next for a message that is about to move. A rendezvous behind others would time those too.
func (t *tuner) start(length int, alone bool) protocol {
	p, timed := t.next()
	t.started = 0
	if (timed || length >= alwaysTimed && t.count > 3) && (alone || p == pipelined) {
		t.started = time.Since(epoch)
	}
	return p
}

// finish is called when the message has moved.
func (t *tuner) finish(p protocol, length int) {
	if t.started != 0 {
		t.record(p, length, time.Since(epoch)-t.started)
		t.started = 0
	}
}

// record takes a better time at once. A worse time of the faster protocol may be an interruption, so it counts in steps.
func (t *tuner) record(p protocol, length int, took time.Duration) {
	pace, old := max(min(took, time.Minute)<<20/time.Duration(length), 1), t.pace[p]
	switch {
	case p == t.faster() && old != 0:
		pace = min(pace, old+old/4)
	case p == t.faster():
	case pace > hopeless*t.pace[1-p]:
		t.hopeless++
	default:
		t.hopeless = 0
	}
	t.pace[p] = pace
}

// A fetchRun is the announced messages of one link that move at the same time. They are timed together, so all take the protocol
// that was chosen for the first.
type fetchRun struct {
	tuners       *tuners
	tuner        *tuner
	protocol     protocol
	moving       int
	moved, bytes int // the messages that have left it, and their length
}

// longestRun ends a run in a stream that never drains.
const longestRun = 64

// join adds a message, and says how to fetch it.
func (r *fetchRun) join(length int) protocol {
	if r.moving == 0 {
		r.begin(length)
	}
	r.moving++
	return r.protocol
}

func (r *fetchRun) begin(length int) {
	if r.tuners == nil {
		r.tuners = new(tuners)
	}
	r.tuner = r.tuners.of(length)
	r.protocol = r.tuner.start(max(length, r.bytes), true) // a run is likely to be as long as the last
	r.moved, r.bytes = 0, 0
}

// leave is called when a message that has joined has moved, or failed to.
func (r *fetchRun) leave(length int) {
	r.moving--
	r.moved++
	r.bytes += length
	if r.moving > 0 && r.moved < longestRun {
		return
	}
	r.tuner.finish(r.protocol, r.bytes)
	if r.moving > 0 {
		r.begin(length)
	}
}
