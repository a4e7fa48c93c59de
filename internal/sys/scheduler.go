package sys

import (
	"bytes"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"
	_ "unsafe" // for go:linkname

	"golang.org/x/sys/unix"
)

// This file has what a goroutine that polls needs of Go's scheduler. The two functions that it takes by name are among
// those that Go has promised to keep: see go.dev/issue/67401.

// YieldLocally lets the goroutines that are queued on the caller's P run. Unlike runtime.Gosched it takes no lock and
// wakes no thread, but it serves the global queue only once in 61 calls.
//
//go:linkname YieldLocally runtime.goyield
func YieldLocally()

//go:linkname isPollDescriptor internal/poll.IsPollDescriptor
func isPollDescriptor(fd uintptr) bool

// netpoller is the descriptor of Go's network poller. Go opens it before any other for which isPollDescriptor holds.
var netpoller = sync.OnceValue(func() (fd int) {
	for !isPollDescriptor(uintptr(fd)) {
		fd++
	}
	return fd
})

// A Netpoll lets a goroutine that never blocks have Go poll the network, which Go does only on a P with nothing to run,
// or every 10 ms.
type Netpoll struct {
	read, write *os.File
	conn        syscall.RawConn
	step        func(fd uintptr) bool // made once, so that Yield does not allocate
}

// NewNetpoll returns a Netpoll, which the caller must Close.
func NewNetpoll() (*Netpoll, error) {
	read, write, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	n := &Netpoll{read: read, write: write}
	n.conn, _ = read.SyscallConn() // fails only for a nil file
	sink, written, buf := int(write.Fd()), false, make([]byte, 1)
	n.step = func(fd uintptr) (done bool) {
		written = !written
		if written {
			_, _ = unix.Write(sink, buf) // the pipe is empty
			return false
		}
		_, _ = unix.Read(int(fd), buf)
		return true
	}
	return n, nil
}

// Pending reports whether the network poller has events that no thread has fetched.
func (*Netpoll) Pending() bool { return readable(netpoller()) }

// Yield blocks until Go has polled the network, or for the given time if no P runs out of goroutines.
func (n *Netpoll) Yield(most time.Duration) {
	_ = n.read.SetReadDeadline(time.Now().Add(most))
	_ = n.conn.Read(n.step)
	_ = n.read.SetReadDeadline(time.Time{})
}

// Close releases it.
func (n *Netpoll) Close() {
	n.read.Close()
	n.write.Close()
}

// A StackHeader is room for the first line of a goroutine's stack trace.
type StackHeader [64]byte

// LockedToThread reports whether the caller has called runtime.LockOSThread. It takes microseconds.
func (h *StackHeader) LockedToThread() bool {
	return bytes.Contains(h[:runtime.Stack(h[:], false)], []byte("locked to thread"))
}
