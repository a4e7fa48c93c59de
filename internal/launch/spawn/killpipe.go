package spawn

import (
	"os"

	"github.com/volley/volley/internal/sys/proc"
)

// A killPipe kills a process group when this process dies in any way. It is a pipe whose writing end only this process
// holds. Unlike a parent-death signal, it can be cancelled from this side, and it reaches the children of a wrapper.
type killPipe struct {
	ours, theirs *os.File // nil if it is not armed, and will not be
	undo         func()   // undoes arm
}

// open makes the pipe, unless the job is to outlive this process from the start.
func (p *killPipe) open(free bool) (err error) {
	if !free {
		p.theirs, p.ours, err = os.Pipe()
	}
	return err
}

func (p *killPipe) arm(group int) (err error) {
	if p.ours != nil {
		p.undo, err = proc.KillAtEOF(p.theirs, group)
	}
	return err
}

func (p *killPipe) disarm() {
	if p.undo != nil {
		p.undo()
	}
	p.undo = nil
	p.close()
}

// close kills what is left of the group, unless the pipe has been disarmed.
func (p *killPipe) close() {
	p.ours.Close()
	if p.undo != nil {
		p.undo()
	}
	p.theirs.Close()
	*p = killPipe{}
}
