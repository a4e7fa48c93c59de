package launch

import (
	"fmt"
	"syscall"
	"time"

	"github.com/volley/volley/internal/pmi"
)

// How long to wait for the exit status of a rank that has hung up.
const (
	settleHere   = 500 * time.Millisecond
	settleSpread = 2 * time.Second
)

// record keeps a rank's first fault, unless that only said that the rank was missed.
func (l *launcher) record(fault pmi.Fault, after []int) {
	switch r := &l.ranks[fault.Rank]; {
	case r.fault == nil:
		l.failed = append(l.failed, r)
		fallthrough
	case r.fault.Absent && !fault.Absent:
		r.fault, r.after = &fault, after
	}
}

// blame ends a job in which a rank has failed, as soon as it can tell which was the first. Unless
// forced, it waits a moment for news that could change the answer.
func (l *launcher) blame(force bool) {
	if l.ending() || l.failed == nil {
		return
	}
	r, sure := firstToFail(l.ranks, l.failed[0])
	if !sure && !force {
		patience := settleHere
		if l.spread {
			patience = settleSpread
		}
		if !l.settling {
			l.settling = true
			l.later(patience, func() { l.blame(true) })
		}
		return
	}
	l.pronounce(verdict{status: r.fault.Status, line: l.describe(r) + " " + r.fault.What, aborted: !r.fault.Exit && !r.fault.Absent}, syscall.SIGTERM)
}

func (l *launcher) describe(r *rank) string {
	where := ""
	if l.spread {
		where = " on " + r.host.Name
	}
	return fmt.Sprintf("rank %d%s (%q, pid %d%s)", r.number, l.ofJob(), l.Programs[l.planner.programOf[r.number]].Path, r.pid, where)
}

// ofJob follows the number of a rank in a message.
func (l *launcher) ofJob() string {
	if l.number == 0 {
		return ""
	}
	return fmt.Sprint(" of job ", l.number)
}

// firstToFail goes back from a rank that failed, each time to the earliest failure that is known
// to have come before. It is not sure if it passed a rank whose fate is not yet known.
func firstToFail(ranks []rank, noticed *rank) (first *rank, sure bool) {
	sure = true
	visited := map[*rank]bool{}
	for next := noticed; next != nil; {
		first, next = next, nil
		visited[first], sure = true, sure && first.fateKnown()
		for _, number := range first.after {
			if number < 0 || number >= len(ranks) || visited[&ranks[number]] {
				continue
			}
			earlier := &ranks[number]
			if earlier.fault != nil {
				next = earlier
				break
			}
			sure = sure && earlier.fateKnown()
		}
	}
	return first, sure
}

func (r *rank) fateKnown() bool { return r.exited || r.fault != nil && !r.fault.Absent }
