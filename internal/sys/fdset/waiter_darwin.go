package fdset

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A Waiter waits in poll(2) for a descriptor or a deadline, because Go's poller does not take a
// kqueue. A byte in the pipe says that the deadline has changed.
type Waiter struct {
	fd            int
	changed, tell *os.File
	deadline      chan time.Time // holds the current one
}

// NewWaiter returns a waiter for set, with no deadline.
func NewWaiter(set *Set) (*Waiter, error) {
	changed, tell, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	w := &Waiter{fd: set.fd, changed: changed, tell: tell, deadline: make(chan time.Time, 1)}
	w.deadline <- time.Time{}
	return w, nil
}

// Wait returns true when a member of the set is ready, and false at the deadline.
func (w *Waiter) Wait() (readable bool) {
	for {
		deadline := <-w.deadline
		w.deadline <- deadline
		timeout := -1
		if !deadline.IsZero() {
			left := time.Until(deadline)
			if left <= 0 {
				return false
			}
			timeout = int(left/time.Millisecond) + 1
		}
		fds := []unix.PollFd{{Fd: int32(w.fd), Events: unix.POLLIN}, {Fd: int32(w.changed.Fd()), Events: unix.POLLIN}}
		_, _ = unix.Poll(fds, timeout)
		if fds[0].Revents != 0 {
			return true
		}
		if fds[1].Revents != 0 {
			_, _ = w.changed.Read(make([]byte, 512))
		}
	}
}

// SetDeadline also applies to a Wait in progress. The zero time is no deadline.
func (w *Waiter) SetDeadline(t time.Time) {
	old := <-w.deadline
	w.deadline <- t
	if !t.IsZero() && (old.IsZero() || t.Before(old)) {
		_, _ = w.tell.Write([]byte{0}) // fails only after close
	}
}

// Close releases the waiter, but not its set.
func (w *Waiter) Close() {
	w.changed.Close()
	w.tell.Close()
}
