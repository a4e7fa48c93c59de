package launch

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/plain"
	"github.com/volley/volley/internal/pmi"
)

const noSurvivor = "no rank survived"

// losses records the ranks that a job with FT has lost.
type losses struct {
	announced  []int // ranks
	lostStatus int   // of the first rank that was lost
	badStatus  int   // of the first survivor that had one
}

// tolerate handles a rank's fault, and reports whether the job goes on. A job that can no longer form does not. An
// evicted rank is no longer a member, so even its abort does not end the job.
func (l *launcher) tolerate(r *rank, fault pmi.Fault) bool {
	if !l.FT || l.failed != nil || !fault.Exit && !r.evicted {
		return false
	}
	switch {
	case l.ending():
	case r.closed:
		l.report(l.describe(r) + " " + fault.What + " after Close")
		l.badStatus = cmp.Or(l.badStatus, fault.Status)
	default:
		l.announce(fault.Status, r)
		l.report(l.describe(r) + " " + fault.What)
	}
	return true
}

// dropHost goes on without a host whose ranks have been started.
func (l *launcher) dropHost(h *host, cause error) {
	var lost []*rank
	var numbers []string
	for _, number := range h.Ranks {
		if r := &l.ranks[number]; !r.exited {
			r.how = "was lost with its host"
			lost, numbers = append(lost, r), append(numbers, strconv.Itoa(number))
		}
	}
	l.announce(control.StatusFailed, lost...)
	with := "no rank"
	if len(lost) == 1 {
		with = "rank " + numbers[0]
	} else if len(lost) > 1 {
		with = "ranks " + strings.Join(numbers, ", ")
	}
	l.report(fmt.Sprintf("host %s was lost, and with it %s%s: %v", h.Name, with, l.ofJob(), cause))
	for _, r := range lost {
		l.exchange.Leave(r.number, true)
	}
}

// report prints a line, unless the job is a spawned one that has yet to form.
func (l *launcher) report(line string) {
	if l.formed || l == l.first {
		l.output.say(line)
	}
}

// announce tells every rank that some are lost.
func (l *launcher) announce(status int, lost ...*rank) {
	var news []int
	for _, r := range lost {
		r.lost, l.lostStatus = true, cmp.Or(l.lostStatus, status)
		if !r.closed {
			news = append(news, r.number)
		}
		l.cancelSpawns(r, false)
		l.noteExit(r) // it may never be reaped
	}
	if news != nil {
		l.announced = append(l.announced, news...)
		l.broadcast(control.Lost{Ranks: news})
	}
}

// handleAccusation kills a rank of any job that accuser has declared failed. If two ranks accuse each other, the first
// is believed.
func (l *launcher) handleAccusation(accuser *rank, words []string) {
	if !l.FT || l.ending() || accuser.evicted || accuser.lost || len(words) != 3 {
		return
	}
	job, jobErr := strconv.ParseUint(words[0], 10, 64)
	number, rankErr := strconv.ParseUint(words[1], 10, 31)
	i := slices.IndexFunc(l.jobs, func(other *launcher) bool { return other.FT && pmi.JobNumber(other.planner.store) == job })
	if jobErr != nil || rankErr != nil || i < 0 || l.jobs[i].ending() || int(number) >= len(l.jobs[i].ranks) {
		return
	}
	what := fmt.Sprintf("was killed, since rank %d%s declared it failed: %.200s", accuser.number, l.ofJob(), plain.Text(words[2]))
	l.jobs[i].ranks[number].evict(what)
}

// evict has a rank killed, unless it has left or is being killed.
func (r *rank) evict(what string) {
	if !r.exited && !r.closed && !r.evicted {
		r.evicted = true
		r.host.send(control.Evict{Rank: r.number, What: what})
	}
}

// judgeSilence takes a host that has been silent for a failure timeout or longer. That may be the end of a shorter
// outage, which is waited out, unless every rank that remains there is to be killed anyway.
func (l *launcher) judgeSilence(h *host, silence time.Duration) {
	cause := fmt.Errorf("silent for %v (failure_timeout is %v)", silence, l.Silence)
	isMember := func(number int) bool { return !l.ranks[number].exited && !l.ranks[number].evicted }
	switch {
	case silence >= control.LauncherLimit(l.Silence):
		l.loseHost(h, cause)
	case h.exited < len(h.Ranks) && !slices.ContainsFunc(h.Ranks, isMember):
		l.loseHost(h, fmt.Errorf("%w, and declared failed", cause))
	}
}

func (l *launcher) hasSurvivor() bool {
	return slices.ContainsFunc(l.ranks, func(r rank) bool { return !r.lost })
}
