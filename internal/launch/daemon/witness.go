package daemon

import (
	"slices"
	"sync"

	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/pmi"
	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/internal/sys/fdset"
)

// A witness reports faults, each with the evidence from which the launcher tells cause from effect.
//
// A dying rank's connections close before it can be reaped, so a peer that exits in response may
// be reaped first. On one host the order of hanging up is the true one. Between hosts there is no
// common clock, but a rank notes on its lifeline which peers it saw go.
type witness struct {
	launcher *control.Channel
	log      *fdset.HangUpLog

	mu        sync.Mutex
	lifelines map[int]int // descriptors, by rank
	hungUp    []int       // earliest first, without those that succeeded
	heard     map[int]bool
	failed    map[int]bool
}

func newWitness(launcher *control.Channel) (*witness, error) {
	log, err := fdset.NewHangUpLog()
	return &witness{launcher: launcher, log: log, lifelines: map[int]int{}, heard: map[int]bool{}, failed: map[int]bool{}}, err
}

func (w *witness) holdLifeline(rank, fd int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lifelines[rank] = fd
	_ = w.log.Watch(rank, fd) // failing that, the socket tells
}

// report passes on a rank's first fault: an abort comes before the exit, and tells more.
func (w *witness) report(fault pmi.Fault) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failed[fault.Rank] {
		return
	}
	w.failed[fault.Rank] = true
	for _, rank := range w.log.Take() {
		if !w.heard[rank] {
			w.heard[rank], w.hungUp = true, append(w.hungUp, rank)
		}
	}
	var after []int
	for _, rank := range w.hungUp {
		if rank == fault.Rank {
			break
		}
		if after = append(after, rank); w.failed[rank] {
			break // no later one can be the first
		}
	}
	if fd, held := w.lifelines[fault.Rank]; held {
		after = append(after, pmi.ReadLosses(fd)...)
	}
	w.launcher.Send(control.Failed{Fault: fault, After: after})
}

// going reports whether a rank has let go of its lifeline: it is dying, or in Close.
func (w *witness) going(rank int) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	fd, held := w.lifelines[rank]
	return held && sys.HungUp(fd)
}

// exited reports a rank's end, after its fault if it has one.
func (w *witness) exited(rank int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.failed[rank] {
		w.heard[rank], w.hungUp = true, slices.DeleteFunc(w.hungUp, func(r int) bool { return r == rank })
	}
	w.launcher.Send(control.Exited{Rank: rank})
}
