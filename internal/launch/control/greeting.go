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
		if theirs, found := bytes.CutPrefix(line, []byte(greeting)); found && err == nil {
			return checkVersion(string(theirs[:len(theirs)-1]))
		}
		skipped += len(line)
		_, _ = banner.Write(line) // it only helps to explain a failure
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
	return fmt.Errorf("%d MiB of other output came before any greeting", maxBanner>>20)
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
