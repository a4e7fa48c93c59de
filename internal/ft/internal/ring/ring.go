// Package ring is the failure detector, as a state machine with no I/O and no clock.
//
// Each member pings its successor at every tick. Time is counted in the watcher's own ticks, so a watcher that is
// stalled suspects nobody. While the successor is silent, the watcher pings more and more of the members after it, so
// that those of a lost host are all found in one timeout.
package ring

import "slices"

const (
	// TicksPerTimeout is how many ticks a member may pause for without being suspected.
	TicksPerTimeout = 10

	// The margin allows for one tick before the pause began, and for two ticks that come together.
	fatalSilence = TicksPerTimeout + 3
	widenAfter   = 2
)

// A Ring is one member's part in the detector.
type Ring struct {
	size, me int
	ping     func(member int)
	suspect  func(member int)
	delayed  func(member int) bool // by the network or by first contact, which is no silence of its own

	gone    map[int]bool
	watched []watch // in ring order
	beyond  int     // the distance at which the search for the next member to watch starts
	ending  bool    // the last watched member to leave closed, so its successors may have closed too
}

// A watch counts the ticks since a member last answered, and those of them that are held against it.
type watch struct{ member, unanswered, silence int }

// New returns a ring that starts at the first Tick. None of the functions may call it.
func New(size, me int, ping, suspect func(member int), delayed func(member int) bool) *Ring {
	return &Ring{size: size, me: me, ping: ping, suspect: suspect, delayed: delayed, gone: map[int]bool{}, beyond: 1}
}

// Tick pings those that are watched, and suspects any that has been silent for too long.
func (r *Ring) Tick() {
	for i := range r.watched {
		w := &r.watched[i]
		if w.silence > 0 && r.delayed(w.member) {
			w.silence = 0
		}
		w.unanswered++
		w.silence++
		if w.silence >= fatalSilence {
			r.suspect(w.member)
		} else {
			r.ping(w.member)
		}
	}
	if n := len(r.watched); n == 0 || r.watched[n-1].unanswered >= widenAfter {
		r.widen(max(n, 1))
	}
}

// Successor is the answer to a ping: the nearest member that is not known to be gone, or this one.
func (r *Ring) Successor() int {
	if len(r.watched) > 0 {
		return r.watched[0].member
	}
	return r.at(r.nextLeft(r.beyond))
}

// Answer records a member's reply to a ping. That member watches the ones after it, so this one stops watching them.
func (r *Ring) Answer(member, successor int) {
	if i := r.index(member); i >= 0 {
		r.watched, r.ending = r.watched[:i+1], false
		r.watched[i] = watch{member: member}
		r.beyond = r.distance(successor)
		if r.beyond <= r.distance(member) {
			r.beyond = r.size
		}
	}
}

// Closed records that a member has left without failing. The job may be ending, so its successor is watched only from
// the next tick.
func (r *Ring) Closed(member int) {
	if wasWatched := r.drop(member); wasWatched {
		r.ending = true
	}
}

// Missed records that first contact with a member has failed, and reports whether to suspect it. Only its watcher does. One
// that has vanished behind a member that closed has probably closed too.
func (r *Ring) Missed(member int, vanished bool) (suspect bool) {
	if r.index(member) < 0 {
		return false
	}
	r.Failed(member)
	return !vanished || !r.ending
}

// Failed records that a member has failed, or is gone and will be judged by others.
func (r *Ring) Failed(member int) {
	if wasWatched := r.drop(member); wasWatched && len(r.watched) == 0 {
		r.widen(1)
	}
}

func (r *Ring) drop(member int) (wasWatched bool) {
	r.gone[member] = true
	i := r.index(member)
	if i >= 0 {
		r.watched = slices.Delete(r.watched, i, i+1)
	}
	return i >= 0
}

func (r *Ring) widen(count int) {
	for count > 0 {
		r.beyond = r.nextLeft(r.beyond)
		if r.beyond == r.size {
			return
		}
		member := r.at(r.beyond)
		r.beyond++
		r.watched, count = append(r.watched, watch{member: member}), count-1
		r.ping(member)
	}
}

func (r *Ring) nextLeft(distance int) int {
	for distance < r.size && r.gone[r.at(distance)] {
		distance++
	}
	return distance
}

func (r *Ring) index(member int) int {
	return slices.IndexFunc(r.watched, func(w watch) bool { return w.member == member })
}

func (r *Ring) at(distance int) int { return (r.me + distance) % r.size }

func (r *Ring) distance(member int) int { return (member + r.size - r.me) % r.size }
