package daemon

import (
	"slices"
	"sync"

	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/pmi"
	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/internal/sys/fdset"
)

// A faultReporter sends the launcher each fault, with the ranks known to have gone before it. The launcher uses those
// to find the first failure.
//
// A dying rank's connections close before it can be reaped, so a peer that exits in response may
// be reaped first. On one host the order of hanging up is the true one. Between hosts there is no
// common clock, but a rank notes on its exit pipe which peers it saw go.
type faultReporter struct {
	launcher *control.Channel
	log      *fdset.HangUpLog

	mu        sync.Mutex
	exitPipes map[int]int // descriptors, by rank
	hungUp    []int       // earliest first, without those that succeeded
	seen      map[int]bool
	failed    map[int]bool
}

func newFaultReporter(launcher *control.Channel) (*faultReporter, error) {
	log, err := fdset.NewHangUpLog()
	return &faultReporter{launcher: launcher, log: log, exitPipes: map[int]int{}, seen: map[int]bool{}, failed: map[int]bool{}}, err
}

func (f *faultReporter) holdExitPipe(rank, fd int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.exitPipes[rank] = fd
	_ = f.log.Watch(rank, fd) // if this fails, the socket's hang-up still shows
}

// report passes on a rank's first fault: an abort comes before the exit, and tells more.
func (f *faultReporter) report(fault pmi.Fault) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.failed[fault.Rank] {
		return
	}
	f.failed[fault.Rank] = true
	for _, rank := range f.log.Take() {
		if !f.seen[rank] {
			f.seen[rank], f.hungUp = true, append(f.hungUp, rank)
		}
	}
	var after []int
	for _, rank := range f.hungUp {
		if rank == fault.Rank {
			break
		}
		after = append(after, rank)
		if f.failed[rank] {
			break // no later one can be the first
		}
	}
	if fd, held := f.exitPipes[fault.Rank]; held {
		after = append(after, pmi.ReadLosses(fd)...)
	}
	f.launcher.Send(control.Failed{Fault: fault, After: after})
}

// isLeaving reports whether a rank has closed its exit pipe, which means that it is dying or in Close.
func (f *faultReporter) isLeaving(rank int) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	fd, held := f.exitPipes[rank]
	return held && sys.HungUp(fd)
}

// exited reports a rank's end, after its fault if it has one.
func (f *faultReporter) exited(rank int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.failed[rank] {
		f.seen[rank], f.hungUp = true, slices.DeleteFunc(f.hungUp, func(r int) bool { return r == rank })
	}
	f.launcher.Send(control.Exited{Rank: rank})
}
