package sys

import "golang.org/x/sys/unix"

// Memory returns how many bytes of memory there are, with swap.
func Memory() uint64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // cannot fail
	return (info.Totalram + info.Totalswap) * uint64(info.Unit)
}
