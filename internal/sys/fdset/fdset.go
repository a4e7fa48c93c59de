// Package fdset tells which of many descriptors are ready, without blocking and without Go's
// poller. It is epoll on Linux and kqueue on macOS.
package fdset

import (
	"os"

	"golang.org/x/sys/unix"
)

// Interest is a set of things to watch a descriptor for.
type Interest uint8

// The members of an Interest.
const (
	Read Interest = 1 << iota
	Write
	// Muted keeps a member without watching it. Adding a set to a set costs time for each of its members, and this does not.
	Muted
)

// An Event says what a descriptor is ready for. A hang-up or an error counts as readable.
type Event struct {
	FD                 int
	Readable, Writable bool
}

// A Set is level-triggered: it reports a member for as long as that is ready. It is not safe for
// concurrent use, except for Descriptor.
type Set struct {
	fd      int
	members map[int]Interest
	raw     []rawEvent // has room for every member at once
	events  []Event
}

// New returns an empty set, which child processes do not inherit.
func New() (*Set, error) {
	fd, err := create()
	if err != nil {
		return nil, err
	}
	return &Set{fd: fd, members: map[int]Interest{}}, nil
}

// Descriptor is readable while any member is ready.
func (s *Set) Descriptor() int { return s.fd }

// Watch adds fd, or changes what it is watched for. With no interest it is Forget.
func (s *Set) Watch(fd int, interest Interest) error {
	old := s.members[fd]
	if interest == 0 {
		s.Forget(fd)
		return nil
	}
	if interest == old {
		return nil
	}
	if err := s.change(fd, old, interest); err != nil {
		return err
	}
	s.members[fd] = interest
	if need := len(s.members) * rawPerMember; need > len(s.raw) {
		s.raw, s.events = make([]rawEvent, 2*need), make([]Event, 2*need)
	}
	return nil
}

// Forget removes fd, if it is a member. Call it before closing fd.
func (s *Set) Forget(fd int) {
	if old, member := s.members[fd]; member {
		delete(s.members, fd)
		_ = s.change(fd, old, 0) // fails only if the kernel has dropped fd already
	}
}

// Ready returns one event for each member that is ready, valid until Ready is called again. It
// neither blocks nor allocates, and makes no system call for an empty set.
func (s *Set) Ready() []Event {
	if len(s.members) == 0 {
		return nil
	}
	return s.collect()
}

// Close releases the set, but not its members.
func (s *Set) Close() error {
	fd := s.fd
	s.fd = -1
	clear(s.members)
	return os.NewSyscallError("close", unix.Close(fd))
}
