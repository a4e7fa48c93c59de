package sys

import (
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"syscall"
)

const (
	// uncheckedSize takes many times as long to fill as Available takes to answer.
	uncheckedSize = 8 << 20
	touchStep     = 16 << 20
)

// NoMemory is the error for a request of size bytes, when only left are available.
func NoMemory(size int, left uint64) error {
	return fmt.Errorf("%w: %d bytes were asked for, and the machine has no more than %d MiB for this process", syscall.ENOMEM, size, left>>20)
}

// Grow is [slices.Grow] for a length that another process has chosen. Running out of memory cannot be recovered from, so it
// refuses with ENOMEM what does not fit.
func Grow(buf []byte, n int) ([]byte, error) { return grow(buf, n, Available) }

func grow(buf []byte, n int, available func() uint64) ([]byte, error) {
	size := len(buf) + n
	if size <= cap(buf) || size < uncheckedSize {
		return slices.Grow(buf, n), nil
	}
	left := available()
	if uint64(size) > left && uint64(size) <= Memory() {
		debug.FreeOSMemory() // garbage counts as used
		left = available()
	}
	if uint64(size) > left {
		return buf, NoMemory(size, left)
	}
	// Spare capacity keeps a series of appends linear. It takes at most half of what would be left.
	grown := make([]byte, size, size+int(min(uint64(len(buf)/4), (left-uint64(size))/2)))
	// A page counts only once it is touched, and others allocate too. So the pages are taken now, with a check at each step.
	for done := 0; done < size; done += touchStep {
		end := min(done+touchStep, size)
		if done > 0 {
			left = available()
		}
		if uint64(end-done) > left {
			return buf, NoMemory(size, left+uint64(done))
		}
		for i := done; i < end; i += os.Getpagesize() {
			grown[i] = 0
		}
	}
	return grown[:copy(grown, buf)], nil
}
