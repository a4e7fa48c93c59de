package heap

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/volley/volley/btl"
)

// newFile returns private memory, since no transport here could share it.
func newFile(size int) (*btl.File, error) {
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	return &btl.File{Bytes: memory, FD: -1}, nil
}

func closeFile(f *btl.File) { unix.Munmap(f.Bytes) }
