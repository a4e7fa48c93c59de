package ob1

import (
	"math/bits"
	"time"
)

// A message of some tens of KiB can be copied twice, in a pipeline through the ring, or once by the kernel,
// in a rendezvous. Which is quicker depends on whether the two processes' cores share a cache, and that
// changes as they are moved. So the sender keeps timing both.

type protocol uint8

const (
	pipelined protocol = iota
	rendezvous
)

const (
	timedEvery = 8   // of the faster protocol's messages
	trialEvery = 256 // the other protocol then gets two, and the second is timed, since the first warms the caches
)

// A tuner is for the messages to one peer whose lengths have the same number of bits.
type tuner struct {
	count   uint32
	started time.Duration    // since epoch, if the last message is being timed
	pace    [2]time.Duration // for a MiB; 0 until it has been timed
}

// tuners has those from 8 KiB up. The last is for all that are longer.
type tuners [8]tuner

func (t *tuners) of(length int) *tuner { return &t[min(bits.Len(uint(length-1)>>14), len(t)-1)] }

func (t *tuner) faster() protocol {
	if t.pace[rendezvous] != 0 && t.pace[rendezvous] < t.pace[pipelined] {
		return rendezvous
	}
	return pipelined
}

// next says how to send a message, and whether to time it. The very first is a rendezvous, and so waits for its receive:
// a program that counts on it not waiting finds out at once.
func (t *tuner) next() (p protocol, timed bool) {
	step := t.count % trialEvery
	t.count++
	if step < 2 {
		return 1 - t.faster(), step == 1
	}
	return t.faster(), t.count%timedEvery == 0
}

// start is next for a message that is about to go. A rendezvous behind others would time those too.
func (t *tuner) start(alone bool) protocol {
	p, timed := t.next()
	t.started = 0
	if timed && (alone || p == pipelined) {
		t.started = time.Since(epoch)
	}
	return p
}

// finish is called when a send has succeeded.
func (t *tuner) finish(p protocol, length int) {
	if t.started != 0 {
		t.record(p, length, time.Since(epoch)-t.started)
		t.started = 0
	}
}

// record takes a better time at once. A worse time of the faster protocol may be an interruption, so it counts in steps.
func (t *tuner) record(p protocol, length int, took time.Duration) {
	pace, old := max(min(took, time.Second)<<20/time.Duration(length), 1), t.pace[p]
	if old != 0 && p == t.faster() {
		pace = min(pace, old+old/4)
	}
	t.pace[p] = pace
}
