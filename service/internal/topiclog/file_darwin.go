package topiclog

import "errors"

// No transport here shares memory.

func newFile(int) (memory []byte, fd int, err error) { return nil, -1, errors.ErrUnsupported }

// Open fails.
func Open(int, int) (*Log, error) { return nil, errors.ErrUnsupported }

// Unmap has nothing to undo.
func (*Log) Unmap() {}

// UnmapAllBut fails.
func (*Log) UnmapAllBut([]byte) (Remnant, error) { return nil, errors.ErrUnsupported }

// Unmap has nothing to release.
func (Remnant) Unmap() {}

// Detach fails.
func (CursorPage) Detach() error { return errors.ErrUnsupported }

// NewCursor fails.
func NewCursor() (page CursorPage, fd int, err error) { return nil, -1, errors.ErrUnsupported }

// OpenCursor fails.
func OpenCursor(int) (CursorPage, error) { return nil, errors.ErrUnsupported }
