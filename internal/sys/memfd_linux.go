package sys

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// NewSealedFile returns a memfd whose pages all exist and whose size is sealed, so that no access to a
// mapping of it can raise SIGBUS. It allocates in steps. Before each it calls check, unless that is nil,
// with the bytes allocated so far.
func NewSealedFile(name string, size int, check func(done int) error) (int, error) {
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return -1, os.NewSyscallError("memfd_create", err)
	}
	if err := allocate(fd, size, check); err != nil {
		Close(fd)
		return -1, err
	}
	return fd, nil
}

func allocate(fd, size int, check func(done int) error) error {
	for done := 0; done < size; {
		if check != nil {
			if err := check(done); err != nil {
				return err
			}
		}
		step := min(size-done, 64<<20)
		switch err := unix.Fallocate(fd, 0, int64(done), int64(step)); err {
		case nil:
			done += step
		case unix.EINTR:
		default:
			return os.NewSyscallError("fallocate", err)
		}
	}
	_, err := fcntl(fd, unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_SEAL)
	return err
}

// SealedSize returns the size of a file, and fails unless the file is sealed against shrinking.
func SealedSize(fd int) (int, error) {
	seals, err := fcntl(fd, unix.F_GET_SEALS, 0)
	if err != nil || seals&unix.F_SEAL_SHRINK == 0 {
		return 0, fmt.Errorf("not sealed (seals %#x, error %v)", seals, err) //nolint:errorlint // it may be nil
	}
	var stat unix.Stat_t
	err = unix.Fstat(fd, &stat)
	return int(stat.Size), os.NewSyscallError("fstat", err)
}

// MapShared maps the start of a file. With populate it fills the page tables at once.
func MapShared(fd, size int, populate bool) ([]byte, error) {
	if populate {
		return mmap(fd, size, unix.MAP_SHARED|unix.MAP_POPULATE)
	}
	return mmap(fd, size, unix.MAP_SHARED)
}
