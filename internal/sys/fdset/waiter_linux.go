package fdset

import (
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/sys"
)

// A Waiter waits in Go's poller for an epoll descriptor or a deadline.
type Waiter struct {
	file     *os.File
	conn     syscall.RawConn
	readable func(fd uintptr) bool // made once, so that wait does not allocate
	checked  bool                  // it has been called in this wait
}

// NewWaiter returns a waiter for set, with no deadline.
func NewWaiter(set *Set) (*Waiter, error) {
	fd, err := sys.Dup(set.fd, 0)
	if err != nil {
		return nil, err
	}
	sys.SetNonblock(fd) // or the deadline below is refused
	w := &Waiter{file: os.NewFile(uintptr(fd), "volley-gate")}
	err = w.file.SetReadDeadline(time.Time{})
	if err == nil {
		w.conn, err = w.file.SyscallConn()
	}
	if err != nil {
		w.file.Close()
		return nil, err
	}
	var event unix.EpollEvent
	w.readable = func(fd uintptr) bool {
		if w.checked { // a second call means that Go's poller has seen it readable
			return true
		}
		w.checked = true
		// The call is raw because an ordinary one would first wake the runtime's sysmon thread.
		n, _, _ := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, fd, uintptr(unsafe.Pointer(&event)), 1, 0, 0, 0)
		return n != 0
	}
	return w, nil
}

// Wait returns true when a member of the set is ready, and false at the deadline.
func (w *Waiter) Wait() (readable bool) {
	w.checked = false
	return w.conn.Read(w.readable) == nil
}

// SetDeadline also applies to a Wait in progress. The zero time is no deadline.
func (w *Waiter) SetDeadline(t time.Time) { _ = w.file.SetReadDeadline(t) } // fails only after close

// Close releases the waiter, but not its set.
func (w *Waiter) Close() { w.file.Close() }
