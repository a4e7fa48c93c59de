package sys

import (
	"cmp"
	"errors"
	"math"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Close closes a descriptor.
func Close(fd int) { unix.Close(fd) }

// Read is read(2). The error is a bare syscall.Errno.
func Read(fd int, b []byte) (int, error) { return unix.Read(fd, b) }

// Write is write(2). The error is a bare syscall.Errno.
func Write(fd int, b []byte) (int, error) { return unix.Write(fd, b) }

// SetNonblock makes a descriptor, and all its duplicates, non-blocking.
func SetNonblock(fd int) { _ = unix.SetNonblock(fd, true) } // fails only on a bad descriptor

// CloseOnExec keeps child processes from inheriting a descriptor.
func CloseOnExec(fd int) { unix.CloseOnExec(fd) }

// SurvivesExec reports whether fd is open, and child processes would inherit it.
func SurvivesExec(fd int) bool {
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	return err == nil && flags&unix.FD_CLOEXEC == 0
}

// Dup returns a close-on-exec duplicate of fd, whose number is at least lowest.
func Dup(fd, lowest int) (int, error) { return fcntl(fd, unix.F_DUPFD_CLOEXEC, lowest) }

// DupForChild is Dup for a duplicate that child processes inherit.
func DupForChild(fd, lowest int) (int, error) { return fcntl(fd, unix.F_DUPFD, lowest) }

func fcntl(fd, command, argument int) (int, error) {
	result, err := unix.FcntlInt(uintptr(fd), command, argument)
	return result, os.NewSyscallError("fcntl", err)
}

// WithFD calls use with the descriptor of a file or connection. Unlike File.Fd, it leaves that in Go's poller.
func WithFD(file syscall.Conn, use func(fd int) error) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	controlErr := raw.Control(func(fd uintptr) { err = use(int(fd)) })
	return cmp.Or(controlErr, err)
}

// AwaitReadable blocks its thread until fd has input. A signal ends the wait with EINTR.
func AwaitReadable(fd int) error {
	_, err := poll(fd, unix.POLLIN, -1)
	return err
}

// AwaitWritable blocks its thread until fd has room, or a signal arrives.
func AwaitWritable(fd int) { _, _ = poll(fd, unix.POLLOUT, -1) }

// HungUp reports whether a pipe has no writer left.
func HungUp(fd int) bool {
	events, _ := poll(fd, unix.POLLIN, 0) // it does not wait, so nothing interrupts it
	return events&unix.POLLHUP != 0
}

func poll(fd int, events int16, timeout int) (int16, error) {
	fds := []unix.PollFd{{Fd: int32(fd), Events: events}}
	_, err := unix.Poll(fds, timeout)
	return fds[0].Revents, err
}

// TryLock takes an exclusive flock(2) on a file without waiting. Closing the file releases it.
func TryLock(file *os.File) error { return unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) }

// MayWrite returns an error if this user may not write to a file or directory.
func MayWrite(path string) error { return unix.Access(path, unix.W_OK) }

// FileLimit returns how many descriptors this process may have open.
func FileLimit() int { return limit(unix.RLIMIT_NOFILE) }

func limit(resource int) int {
	var limit unix.Rlimit
	_ = unix.Getrlimit(resource, &limit) // fails only on bad arguments
	return int(min(limit.Cur, math.MaxInt))
}

// TerminalWidth returns the number of columns of standard error, if that is a terminal. It may be 0.
func TerminalWidth() (columns int, ok bool) {
	size, err := unix.IoctlGetWinsize(unix.Stderr, unix.TIOCGWINSZ)
	if err != nil {
		return 0, false
	}
	return int(size.Col), true
}

// OutOfDescriptors reports whether err comes from the limit on open files, this process's or the system's.
func OutOfDescriptors(err error) bool {
	return errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE)
}

// DetachStandardStreams points this process's standard input, output and error at /dev/null.
func DetachStandardStreams() error {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	fd := int(null.Fd())
	return errors.Join(unix.Dup2(fd, unix.Stdin), unix.Dup2(fd, unix.Stdout), unix.Dup2(fd, unix.Stderr))
}
