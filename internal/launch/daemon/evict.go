package daemon

import (
	"strconv"
	"syscall"
	"time"

	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/pmi"
)

// evictDelay is how long an evicted rank has to exit by itself before its failure is reported. One that is already
// dying may be behind a wrapper, and one that is stuck in the kernel never exits.
const evictDelay = 500 * time.Millisecond

// evict ends a rank that the others have given up on, unless it has closed.
func (d *daemon) evict(order control.Evict) {
	r := d.running(order.Rank)
	if r == nil {
		return
	}
	kill := func() bool {
		if r.exited || d.server.Closed(r.number) {
			return false
		}
		r.evictFault = &pmi.Fault{Rank: r.number, Status: control.StatusSignal + int(syscall.SIGKILL), What: order.What, Exit: true}
		r.signal(syscall.SIGKILL)
		return true
	}
	if !d.faults.isLeaving(r.number) {
		kill()
	}
	time.AfterFunc(evictDelay, func() {
		d.due <- func() {
			if kill() {
				d.faults.report(*r.evictFault)
			}
		}
	})
}

// handleLost tells the ranks which others are lost, and kills what the lost ones have left running.
func (d *daemon) handleLost(lost []int) {
	note := pmi.Note{Verb: pmi.VerbFailed}
	for _, number := range lost {
		note.Words = append(note.Words, strconv.Itoa(number))
		if r := d.running(number); r != nil {
			r.signal(syscall.SIGKILL)
		}
	}
	for i := range d.started {
		d.server.Post(d.ranks[i].number, note)
	}
}
