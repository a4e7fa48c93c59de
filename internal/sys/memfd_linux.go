package sys

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// NewSealedFile returns a memfd whose pages all exist and whose size is sealed, so that no access to a
// mapping of it can raise SIGBUS. It allocates in steps. Before each it calls check, unless that is nil,
// with the bytes allocated so far.
func NewSealedFile(name string, size int, check func(done int) error) (int, error) {
	fd, err := newFile(name, size, check)
	if err != nil {
		return -1, err
	}
	if err := seal(fd, 0); err != nil {
		Close(fd)
		return -1, err
	}
	return fd, nil
}

// NewSparseFile is NewSealedFile for a file whose pages come into being when they are first touched, as those of the heap
// do. A full memory cgroup treats both alike. But a page that the kernel refuses to commit raises SIGBUS, so where that
// can happen they are all allocated at once.
func NewSparseFile(name string, size int) (int, error) {
	if !overcommits() {
		return NewSealedFile(name, size, nil)
	}
	fd, err := newFile(name, 0, nil)
	if err != nil {
		return -1, err
	}
	err = os.NewSyscallError("ftruncate", unix.Ftruncate(fd, int64(size)))
	if err == nil {
		err = seal(fd, 0)
	}
	if err != nil {
		Close(fd)
		return -1, err
	}
	return fd, nil
}

var overcommits = sync.OnceValue(func() bool { return commitsAnyPage(os.DirFS("/")) })

// commitsAnyPage reports whether the kernel is known never to refuse to commit one more page. Before Linux 5.2 the default
// mode, 0, did refuse when little memory was free.
func commitsAnyPage(root fs.FS) bool {
	var major, minor int
	_, _ = fmt.Sscanf(ReadText(root, "proc/sys/kernel/osrelease"), "%d.%d", &major, &minor) // an unknown release counts as old
	mode := ReadText(root, "proc/sys/vm/overcommit_memory")
	return mode == "1" || mode == "0" && (major > 5 || major == 5 && minor >= 2)
}

// NewMappedFile is NewSealedFile and MapShared, which fills the page tables.
func NewMappedFile(name string, size int, check func(done int) error) (memory []byte, fd int, err error) {
	return newMappedFile(name, size, check, 0)
}

// NewReadOnlyFile is NewMappedFile for a file that only the mapping which it returns can ever change. Before Linux 5.1 it fails with
// errors.ErrUnsupported.
func NewReadOnlyFile(name string, size int) (memory []byte, fd int, err error) {
	return newMappedFile(name, size, CheckAvailable(size), unix.F_SEAL_FUTURE_WRITE)
}

func newMappedFile(name string, size int, check func(done int) error, seals int) (memory []byte, fd int, err error) {
	fd, err = newFile(name, size, check)
	if err != nil {
		return nil, -1, err
	}
	memory, err = MapShared(fd, size, true)
	if err == nil {
		err = seal(fd, seals)
	}
	if err != nil {
		Unmap(memory)
		Close(fd)
		return nil, -1, err
	}
	return memory, fd, nil
}

// CheckAvailable returns a check of the free memory for NewSealedFile. Other processes allocate too, and the kernel's answer to
// too much is to kill one.
func CheckAvailable(size int) func(done int) error {
	return func(done int) error {
		if left := Available(); uint64(size-done) > left {
			return NoMemory(size, left+uint64(done))
		}
		return nil
	}
}

func newFile(name string, size int, check func(done int) error) (int, error) {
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

func seal(fd, further int) error {
	_, err := fcntl(fd, unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_SEAL|further)
	if errors.Is(err, unix.EINVAL) {
		return errors.ErrUnsupported
	}
	return err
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
	return nil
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

// Populate gives mapped memory its pages, in one call. It is only a hint, which kernels before Linux 5.14 refuse, as any does
// for memory that does not start on a page.
func Populate(memory []byte) { _ = unix.Madvise(memory, unix.MADV_POPULATE_WRITE) }

// MapReadOnly is MapShared for reading. Only UnmapPages releases what it returns, which it can do in parts.
func MapReadOnly(fd, size int, populate bool) ([]byte, error) {
	flags := unix.MAP_SHARED
	if populate {
		flags |= unix.MAP_POPULATE
	}
	return mapPages(fd, size, unix.PROT_READ, flags)
}

func mapPages(fd, size, protection, flags int) ([]byte, error) {
	start, err := unix.MmapPtr(fd, 0, nil, uintptr(size), protection, flags)
	if err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	return unsafe.Slice((*byte)(start), size), nil
}

// UnmapPages releases memory that starts on a page.
func UnmapPages(memory []byte) {
	if len(memory) > 0 {
		_ = unix.MunmapPtr(unsafe.Pointer(&memory[0]), uintptr(len(memory))) // fails only past the limit on mappings
	}
}

// Detach turns mapped pages into a private copy at the same address. No concurrent access faults.
func Detach(pages []byte) error {
	private, err := mapPages(-1, len(pages), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return err
	}
	size := uintptr(copy(private, pages))
	_, err = unix.MremapPtr(unsafe.Pointer(&private[0]), size, unsafe.Pointer(&pages[0]), size, unix.MREMAP_MAYMOVE|unix.MREMAP_FIXED)
	if err != nil {
		UnmapPages(private)
	}
	return os.NewSyscallError("mremap", err)
}
