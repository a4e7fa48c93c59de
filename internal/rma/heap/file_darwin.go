package heap

import (
	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/sys"
)

// newFile returns private memory, since no transport here could share it.
func newFile(size int) (*btl.File, error) {
	memory, err := sys.MapAnonymous(size)
	return &btl.File{Bytes: memory, FD: -1}, err
}

func closeFile(f *btl.File) { sys.Unmap(f.Bytes) }
