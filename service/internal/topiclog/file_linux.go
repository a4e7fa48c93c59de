package topiclog

import (
	"fmt"
	"os"

	"github.com/volley/volley/internal/sys"
)

func newFile(size int) (memory []byte, fd int, err error) {
	return sys.NewReadOnlyFile("volley-topic", size)
}

// A longer log's page tables fill as it is read, so that mapping it is quick.
const mostPopulated = 16 << 20

// Open maps the file of another process's log, for reading.
func Open(fd, size int) (*Log, error) {
	if err := checkFile(fd, fileSize(size)); err != nil {
		return nil, err
	}
	memory, err := sys.MapReadOnly(fd, fileSize(size), size <= mostPopulated)
	if err != nil {
		return nil, err
	}
	return newLog(memory, size, -1), nil
}

func checkFile(fd, want int) error {
	size, err := sys.SealedSize(fd)
	if err == nil && size != want {
		return fmt.Errorf("a file has %d bytes, and not %d", size, want)
	}
	return err
}

// Unmap undoes Open.
func (l *Log) Unmap() { sys.UnmapPages(l.memory) }

// UnmapAllBut leaves a message of the log, which may be empty, as a private copy in the same place. After an error it is still the log's.
func (l *Log) UnmapAllBut(message []byte) (Remnant, error) {
	if len(message) == 0 {
		l.Unmap()
		return nil, nil
	}
	page, start := os.Getpagesize(), int(sys.Address(message)-sys.Address(l.memory))
	from, to := start&-page, min((start+len(message)+page-1)&-page, len(l.memory))
	sys.UnmapPages(l.memory[:from])
	sys.UnmapPages(l.memory[to:])
	return l.memory[from:to], sys.Detach(l.memory[from:to])
}

// Unmap releases it.
func (r Remnant) Unmap() { sys.UnmapPages(r) }

// Detach makes the page private.
func (p CursorPage) Detach() error { return sys.Detach(p) }

// NewCursor returns one, and a file for OpenCursor.
func NewCursor() (page CursorPage, fd int, err error) {
	page, fd, err = sys.NewMappedFile("volley-cursor", cursorSize, nil)
	if err != nil {
		return nil, -1, err
	}
	page.Cursor().WakeAt.Swap(Never)
	return page, fd, nil
}

// OpenCursor maps the file of another process's cursor.
func OpenCursor(fd int) (CursorPage, error) {
	if err := checkFile(fd, cursorSize); err != nil {
		return nil, err
	}
	return sys.MapShared(fd, cursorSize, true)
}
