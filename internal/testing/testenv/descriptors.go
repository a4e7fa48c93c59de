package testenv

import (
	"errors"
	"os"
	"syscall"
)

// UseUpDescriptors opens files until this process has only a few descriptors left. It first lowers the limit, for good.
func UseUpDescriptors(left int) (release func(), err error) {
	const limit = 600 // above the number of the launcher's socket
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: limit, Max: limit}); err != nil {
		return nil, err
	}
	var files []*os.File
	for {
		file, err := os.Open(os.DevNull)
		if errors.Is(err, syscall.EMFILE) {
			break
		} else if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	closeAll := func(files []*os.File) {
		for _, file := range files {
			file.Close()
		}
	}
	closeAll(files[:left])
	return func() { closeAll(files[left:]) }, nil
}
