//go:build ofi && linux

package ofi

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/volley/volley/internal/sys"
)

// The provider shm makes a file for each endpoint, and would remove it from a signal handler, which Go cannot
// share. So an owner keeps its files locked, and the next process to start removes the unlocked ones.
const (
	fileDirectory = "/dev/shm"
	filePrefix    = "volley-ofi-"
	lockedWithin  = 10 * time.Second // a newer file may not have been locked yet
)

var (
	namePrefix      = sync.OnceValue(func() string { return filePrefix + rand.Text() })
	names           atomic.Int64
	removeStaleOnce = sync.OnceFunc(func() { removeStale(fileDirectory) })
)

func newName() string { return fmt.Sprint(namePrefix(), "-", names.Add(1)) }

// files are locked ones. A mapping keeps each open, and so locked, without using a descriptor.
type files [][]byte

// lock returns nil if the file is gone, or is locked already.
func lock(path string) *os.File {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	if err := sys.TryLock(f); err != nil {
		f.Close()
		return nil
	}
	return f
}

func (held *files) hold(directory, name string) {
	f := lock(filepath.Join(directory, name))
	if f == nil {
		return
	}
	defer f.Close()
	if mapping, err := syscall.Mmap(int(f.Fd()), 0, 1, syscall.PROT_NONE, syscall.MAP_SHARED); err == nil {
		*held = append(*held, mapping)
	}
}

func (held *files) release() {
	for _, mapping := range *held {
		_ = syscall.Munmap(mapping) // it is one that Mmap returned
	}
}

func removeStale(directory string) {
	paths, _ := filepath.Glob(filepath.Join(directory, filePrefix+"*")) // the pattern is sound
	for _, path := range paths {
		if info, err := os.Lstat(path); err != nil || time.Since(info.ModTime()) < lockedWithin {
			continue
		}
		if f := lock(path); f != nil {
			_ = os.Remove(path) // another process may have removed it
			f.Close()
		}
	}
}
