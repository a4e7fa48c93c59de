package daemon

import (
	"os"

	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/sys"
)

// input is what ranks read.
type input struct {
	empty, first *os.File // first is rank 0's, or nil
	relayed      *control.Inbox
}

func newInput(kind control.Input) (in *input, err error) {
	in = &input{}
	switch kind {
	case control.HandedInput:
		sys.CloseOnExec(control.InputFD)
		in.first = os.NewFile(control.InputFD, "standard input")
	case control.RelayedInput:
		var pipe *os.File
		in.first, pipe, err = os.Pipe()
		if err != nil {
			return nil, err
		}
		in.relayed = control.NewInbox()
		go in.relayed.Drain(func(d control.Data) (credit bool) {
			if len(d.Bytes) == 0 {
				pipe.Close()
				return false
			}
			_, err := pipe.Write(d.Bytes)
			return err == nil // once rank 0 stops reading, so does the launcher
		})
	}
	in.empty, err = os.Open(os.DevNull)
	return in, err
}
