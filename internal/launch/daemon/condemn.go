package daemon

import (
	"strconv"
	"syscall"
	"time"

	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/pmi"
)

// reprieve is how long a condemned rank has to show a status of its own: one that is already going
// may be behind a wrapper, and one that is stuck in the kernel never shows any.
const reprieve = 500 * time.Millisecond

// condemn ends a rank that the others have given up on, unless it has closed.
func (d *daemon) condemn(order control.Condemn) {
	r := d.running(order.Rank)
	if r == nil {
		return
	}
	execute := func() bool {
		if r.exited || d.server.Closed(r.number) {
			return false
		}
		r.sentence = &pmi.Fault{Rank: r.number, Status: control.StatusSignal + int(syscall.SIGKILL), What: order.What, Exit: true}
		r.signal(syscall.SIGKILL)
		return true
	}
	if !d.witness.going(r.number) {
		execute()
	}
	time.AfterFunc(reprieve, func() {
		d.due <- func() {
			if execute() {
				d.witness.report(*r.sentence)
			}
		}
	})
}

// mourn tells the ranks of those that are lost, and ends what those have left running.
func (d *daemon) mourn(lost []int) {
	note := pmi.Note{Verb: pmi.VerbFailed}
	for _, number := range lost {
		note.Words = append(note.Words, strconv.Itoa(number))
		if r := d.running(number); r != nil {
			r.signal(syscall.SIGKILL)
		}
	}
	for i := range d.started {
		d.tell(&d.ranks[i], note)
	}
}
