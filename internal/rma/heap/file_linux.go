package heap

import (
	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/sys"
)

// newFile checks the free memory before each step of allocating, since other ranks allocate too, and the
// kernel's answer to too much is to kill a process.
func newFile(size int) (*btl.File, error) {
	fd, err := sys.NewSealedFile("volley-heap", size, func(done int) error {
		if left := sys.Available(); uint64(size-done) > left {
			return sys.NoMemory(size, left+uint64(done))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	memory, err := sys.MapShared(fd, size, true)
	if err != nil {
		sys.Close(fd)
		return nil, err
	}
	return &btl.File{Bytes: memory, FD: fd}, nil
}

func closeFile(f *btl.File) {
	sys.Unmap(f.Bytes)
	sys.Close(f.FD)
}
