package fdset

import "golang.org/x/sys/unix"

// A HangUpLog records the order in which sockets and pipes lose their other end. It is an epoll set, in which the
// kernel queues events as they happen, however late this process runs.
type HangUpLog struct{ epoll int }

// NewHangUpLog returns an empty log.
func NewHangUpLog() (*HangUpLog, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	return &HangUpLog{epoll}, err
}

// Watch adds fd under an id. It must stay open until it has been reported.
func (l *HangUpLog) Watch(id, fd int) error {
	return unix.EpollCtl(l.epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLRDHUP | unix.EPOLLONESHOT, Fd: int32(id)})
}

// Take returns the ids of those that have hung up since the last call, earliest first.
func (l *HangUpLog) Take() (ids []int) {
	var events [64]unix.EpollEvent
	for n := len(events); n == len(events); {
		n, _ = unix.EpollWait(l.epoll, events[:], 0) // it does not wait, so nothing interrupts it
		for _, event := range events[:max(n, 0)] {
			ids = append(ids, int(event.Fd))
		}
	}
	return ids
}
