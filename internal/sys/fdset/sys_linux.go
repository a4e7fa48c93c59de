package fdset

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

type rawEvent = unix.EpollEvent

const rawPerMember = 1

func create() (int, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	return fd, os.NewSyscallError("epoll_create1", err)
}

func (s *Set) change(fd int, from, to Interest) error {
	op := unix.EPOLL_CTL_MOD
	switch {
	case from == 0:
		op = unix.EPOLL_CTL_ADD
	case to == 0:
		op = unix.EPOLL_CTL_DEL
	}
	event := rawEvent{Fd: int32(fd)}
	if to&Read != 0 {
		event.Events |= unix.EPOLLIN
	}
	if to&Write != 0 {
		event.Events |= unix.EPOLLOUT
	}
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(s.fd, op, fd, &event))
}

func (s *Set) collect() []Event {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(s.fd), uintptr(unsafe.Pointer(&s.raw[0])), uintptr(len(s.raw)), 0, 0, 0)
	if errno != 0 {
		return nil
	}
	for i, raw := range s.raw[:n] {
		s.events[i] = Event{
			FD:       int(raw.Fd),
			Readable: raw.Events&(unix.EPOLLIN|unix.EPOLLHUP|unix.EPOLLERR) != 0,
			Writable: raw.Events&unix.EPOLLOUT != 0,
		}
	}
	return s.events[:n]
}
