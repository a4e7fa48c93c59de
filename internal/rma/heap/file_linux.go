package heap

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/sys"
)

// reserveStep is how much is reserved between looks at what is left, which other ranks take too.
const reserveStep = 64 << 20

// newFile reserves every page at once and fixes the size, so that no access can raise SIGBUS.
func newFile(size int) (*btl.File, error) {
	fd, err := unix.MemfdCreate("volley-heap", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	f := &btl.File{FD: fd}
	if err = reserve(fd, size); err == nil {
		f.Bytes, err = unix.Mmap(fd, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_POPULATE)
		err = os.NewSyscallError("mmap", err)
	}
	if err != nil {
		unix.Close(fd)
		return nil, err
	}
	return f, nil
}

// reserve looks before it asks, because the kernel answers too much by killing a process.
func reserve(fd, size int) error {
	for done := 0; done < size; {
		if left := sys.Available(); uint64(size-done) > left {
			return tooMuch(size, left+uint64(done))
		}
		step := min(size-done, reserveStep)
		switch err := unix.Fallocate(fd, 0, int64(done), int64(step)); err {
		case nil:
			done += step
		case unix.EINTR:
		default:
			return os.NewSyscallError("fallocate", err)
		}
	}
	_, err := unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_SEAL)
	return os.NewSyscallError("fcntl", err)
}

func closeFile(f *btl.File) {
	unix.Munmap(f.Bytes)
	unix.Close(f.FD)
}
