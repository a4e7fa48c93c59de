package sys

import "golang.org/x/sys/unix"

// TerminalWidth returns the number of columns of standard error, if that is a terminal. It may be 0.
func TerminalWidth() (columns int, ok bool) {
	size, err := unix.IoctlGetWinsize(unix.Stderr, unix.TIOCGWINSZ)
	if err != nil {
		return 0, false
	}
	return int(size.Col), true
}
