package service

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/sys"
)

// A pathListener removes its socket's file when it closes, unless another has taken its place.
type pathListener struct {
	net.Listener
	path string
	file fs.FileInfo
}

// Close removes the file first, since a successor leaves that alone for as long as somebody listens there.
func (l *pathListener) Close() error {
	if isAt(l.file, l.path) {
		_ = os.Remove(l.path) // else a successor does
	}
	return l.Listener.Close()
}

func isAt(file fs.FileInfo, path string) bool {
	now, err := os.Lstat(path)
	return err == nil && os.SameFile(file, now)
}

// listenAtPath takes over the file of a server that has died.
func listenAtPath(path string, mode fs.FileMode) (net.Listener, error) {
	absolute, err := filepath.Abs(path) // the program may change its directory
	if err != nil {
		return nil, err
	}
	unlock, err := lockPath(absolute + ".lock")
	if err != nil {
		return nil, err
	}
	defer unlock()
	if err := removeStale(path); err != nil {
		return nil, err
	}
	listener, err := sys.ListenUnix(path, mode)
	if err != nil {
		return nil, err
	}
	file, err := os.Lstat(path)
	if err != nil {
		listener.Close()
		return nil, err
	}
	return &pathListener{listener, absolute, file}, nil
}

var errTaken = fmt.Errorf("another server is taking it: %w", syscall.EADDRINUSE)

// lockPath keeps two successors from each removing the other's socket. Its file lasts only until unlock.
func lockPath(path string) (unlock func(), err error) {
	file, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return nil, err
	}
	locked, err := file.Stat()
	if err == nil {
		err = sys.TryLock(file)
	}
	if errors.Is(err, syscall.EWOULDBLOCK) || err == nil && !isAt(locked, path) {
		err = errTaken
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return func() {
		if locked.Mode().IsRegular() && locked.Size() == 0 { // any other is the user's
			_ = os.Remove(path) // if it stays, it does no harm
		}
		file.Close()
	}, nil
}

// removeStale removes a socket at which nobody listens, and no other file.
func removeStale(path string) error {
	file, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case file.Mode().Type() != fs.ModeSocket:
		return core.Invalidf("a file that is no socket is in the way")
	}
	probe, err := net.Dial("unix", path)
	switch {
	case err == nil:
		probe.Close()
		return syscall.EADDRINUSE
	case errors.Is(err, syscall.EAGAIN): // its queue is full
		return syscall.EADDRINUSE
	case errors.Is(err, syscall.ECONNREFUSED):
		err = os.Remove(path)
	}
	if errors.Is(err, fs.ErrNotExist) { // its server has just given it up
		return nil
	}
	return err
}
