package fdset

import (
	"cmp"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

type rawEvent = unix.Kevent_t

// A kqueue reports reading and writing separately.
const rawPerMember = 2

var filters = map[Interest]int16{Read: unix.EVFILT_READ, Write: unix.EVFILT_WRITE}

func create() (int, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := unix.Kqueue()
	if err != nil {
		return -1, os.NewSyscallError("kqueue", err)
	}
	unix.CloseOnExec(fd)
	return fd, nil
}

func (s *Set) change(fd int, from, to Interest) error {
	changes := make([]rawEvent, 0, rawPerMember)
	for interest, filter := range filters {
		switch {
		case to&^from&interest != 0:
			changes = append(changes, rawEvent{Ident: uint64(fd), Filter: filter, Flags: unix.EV_ADD})
		case from&^to&interest != 0:
			changes = append(changes, rawEvent{Ident: uint64(fd), Filter: filter, Flags: unix.EV_DELETE})
		}
	}
	_, err := unix.Kevent(s.fd, changes, nil, nil)
	return os.NewSyscallError("kevent", err)
}

func (s *Set) collect() []Event {
	n, err := unix.Kevent(s.fd, nil, s.raw, &unix.Timespec{})
	if err != nil {
		return nil
	}
	slices.SortFunc(s.raw[:n], func(a, b rawEvent) int { return cmp.Compare(a.Ident, b.Ident) })
	events := s.events[:0]
	for i, raw := range s.raw[:n] {
		if i == 0 || raw.Ident != s.raw[i-1].Ident {
			events = append(events, Event{FD: int(raw.Ident)})
		}
		event := &events[len(events)-1]
		event.Readable = event.Readable || raw.Filter == unix.EVFILT_READ || raw.Flags&(unix.EV_EOF|unix.EV_ERROR) != 0
		event.Writable = event.Writable || raw.Filter == unix.EVFILT_WRITE
	}
	return events
}
