package launch

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/internal/sys/proc"
)

// connectInput decides how rank 0, which is on h, gets its input. On this host a file is handed over as it is, so that
// nothing is read that the rank did not ask for.
func (h *host) connectInput(input io.Reader) {
	file, isFile := input.(*os.File)
	switch {
	case input == nil:
	case isFile && proc.InBackground(file): // it would take what is typed at the shell
	case isFile && h.own:
		h.input = control.HandedInput
	default:
		h.input = control.RelayedInput
	}
}

// relayInput may outlive the job, since a Read cannot be interrupted.
func relayInput(input io.Reader, to *control.Flow) {
	for {
		if file, isFile := input.(*os.File); isFile {
			awaitForeground(file)
		}
		buf := make([]byte, 32<<10)
		n, err := input.Read(buf)
		if n > 0 && !to.Send(control.Data{Stream: control.Stdin, Bytes: buf[:n]}) {
			return
		}
		if err != nil {
			to.Send(control.Data{Stream: control.Stdin})
			return
		}
	}
}

// awaitForeground waits for input, and then until the launcher is in the foreground. Reading the terminal from the
// background would stop the launcher, and its daemons would take it for lost.
func awaitForeground(file *os.File) {
	for {
		err := sys.AwaitReadable(int(file.Fd()))
		if !errors.Is(err, syscall.EINTR) && !proc.InBackground(file) {
			return
		}
		time.Sleep(100 * time.Millisecond)
	}
}
