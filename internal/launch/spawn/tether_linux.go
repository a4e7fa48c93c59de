package spawn

import (
	"os"

	"golang.org/x/sys/unix"
)

// killAtEOF has the kernel kill a process group when a pipe's last writer goes. That is signal-driven
// input, as fcntl(2) has it, with SIGKILL for its signal. The group must keep the pipe open.
func killAtEOF(pipe *os.File, group int) (undo func(), err error) {
	fd := pipe.Fd()
	for _, setting := range [][2]int{{unix.F_SETOWN, -group}, {unix.F_SETSIG, int(unix.SIGKILL)}, {unix.F_SETFL, unix.O_ASYNC}} {
		if _, err := unix.FcntlInt(fd, setting[0], setting[1]); err != nil {
			return nil, err
		}
	}
	return func() { _, _ = unix.FcntlInt(fd, unix.F_SETFL, 0) }, nil // fails only on a bad descriptor
}
