package control

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
)

const (
	greeting  = "volley daemon, protocol "
	maxBanner = 1 << 20
)

// Greet writes the first line that a daemon sends.
func Greet(w io.Writer) error {
	_, err := fmt.Fprint(w, "\n", greeting, version, "\n")
	return err
}

// AwaitGreeting reads up to the end of a daemon's greeting. What a login prints before that goes
// to banner.
func AwaitGreeting(r *bufio.Reader, banner io.Writer) error {
	for skipped := 0; skipped < maxBanner; {
		line, err := r.ReadSlice('\n')
		if greeted, mismatch := ParseGreeting(line); greeted && err == nil {
			return mismatch
		}
		skipped += len(line)
		_, _ = banner.Write(line) // it only helps to explain a failure
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
	return fmt.Errorf("%d MiB of other output came before any greeting", maxBanner>>20)
}

// ParseGreeting reports whether a line is a daemon's greeting. The error says why that daemon cannot be used.
func ParseGreeting(line []byte) (greeted bool, err error) {
	theirs, greeted := bytes.CutPrefix(line, []byte(greeting))
	if !greeted {
		return false, nil
	}
	return true, checkVersion(string(bytes.TrimSuffix(theirs, []byte("\n"))))
}

func checkVersion(theirs string) error {
	switch ours := strconv.Itoa(version); theirs {
	case ours:
		return nil
	case ours + "\r":
		return errors.New("the launch agent gave the daemon a terminal, which garbles its channel; use ssh -T")
	default:
		return fmt.Errorf("its volley speaks protocol %.20q and this one %q; install the same version, or use --preload-binary", theirs, ours)
	}
}
