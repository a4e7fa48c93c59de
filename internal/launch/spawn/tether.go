package spawn

import (
	"os"

	"github.com/volley/volley/internal/sys/proc"
)

// A tether has a process group killed when this process dies, however that comes. It is a pipe whose
// writing end only this process holds. Unlike a parent-death signal it can be undone from this side,
// and it reaches the children of a wrapper.
type tether struct {
	ours, theirs *os.File // nil if it is not tied, and will not be
	untied       func()   // undoes tie
}

// open readies a tether, unless the job is to be free from the start.
func (t *tether) open(free bool) (err error) {
	if !free {
		t.theirs, t.ours, err = os.Pipe()
	}
	return err
}

func (t *tether) tie(group int) (err error) {
	if t.ours != nil {
		t.untied, err = proc.KillAtEOF(t.theirs, group)
	}
	return err
}

func (t *tether) untie() {
	if t.untied != nil {
		t.untied()
	}
	t.untied = nil
	t.close()
}

// close kills what is left of a group that is still tied.
func (t *tether) close() {
	t.ours.Close()
	if t.untied != nil {
		t.untied()
	}
	t.theirs.Close()
	*t = tether{}
}
