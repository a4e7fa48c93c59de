package launch

import (
	"fmt"
	"syscall"
	"time"

	"github.com/volley/volley/internal/pmi"
)

// How long to wait for the exit status of a rank that has hung up.
const (
	localStatusWait  = 500 * time.Millisecond
	remoteStatusWait = 2 * time.Second
)

// record keeps a rank's first fault. If that only said that the rank is absent, a later one replaces it.
func (l *launcher) record(fault pmi.Fault, after []int) {
	switch r := &l.ranks[fault.Rank]; {
	case r.fault == nil:
		l.failed = append(l.failed, r)
		fallthrough
	case r.fault.Absent && !fault.Absent:
		r.fault, r.after = &fault, after
	}
}

// endOnFailure ends a job in which a rank has failed, as soon as it can tell which failed first. Unless forced, it
// waits a moment for exit statuses that could change the answer.
func (l *launcher) endOnFailure(killAll bool) {
	if l.ending() || l.failed == nil {
		return
	}
	r, sure := firstToFail(l.ranks, l.failed[0])
	if !sure && !killAll {
		timeout := localStatusWait
		if l.multiHost {
			timeout = remoteStatusWait
		}
		if !l.awaitingStatus {
			l.awaitingStatus = true
			l.later(timeout, func() { l.endOnFailure(true) })
		}
		return
	}
	l.terminate(endReason{status: r.fault.Status, line: l.describe(r) + " " + r.fault.What, aborted: !r.fault.Exit && !r.fault.Absent}, syscall.SIGTERM)
}

func (l *launcher) describe(r *rank) string {
	where := ""
	if l.multiHost {
		where = " on " + r.host.Name
	}
	return fmt.Sprintf("rank %d%s (%q, pid %d%s)", r.number, l.ofJob(), l.Programs[l.planner.programOf[r.number]].Path, r.pid, where)
}

// ofJob returns the words that follow a rank's number in a message, to name a spawned job.
func (l *launcher) ofJob() string {
	if l.number == 0 {
		return ""
	}
	return fmt.Sprint(" of job ", l.number)
}

// firstToFail starts at a rank that failed, and keeps moving to the earliest failure known to have come before. It is
// not sure if it passed a rank whose outcome is still unknown.
func firstToFail(ranks []rank, noticed *rank) (first *rank, sure bool) {
	sure = true
	visited := map[*rank]bool{}
	for next := noticed; next != nil; {
		first, next = next, nil
		visited[first], sure = true, sure && first.outcomeKnown()
		for _, number := range first.after {
			if number < 0 || number >= len(ranks) || visited[&ranks[number]] {
				continue
			}
			earlier := &ranks[number]
			if earlier.fault != nil {
				next = earlier
				break
			}
			sure = sure && earlier.outcomeKnown()
		}
	}
	return first, sure
}

func (r *rank) outcomeKnown() bool { return r.exited || r.fault != nil && !r.fault.Absent }
