package heap

import (
	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/sys"
)

func newFile(size int) (*btl.File, error) {
	memory, fd, err := sys.NewMappedFile("volley-heap", size, sys.CheckAvailable(size))
	if err != nil {
		return nil, err
	}
	return &btl.File{Bytes: memory, FD: fd}, nil
}

func closeFile(f *btl.File) {
	sys.Unmap(f.Bytes)
	sys.Close(f.FD)
}
