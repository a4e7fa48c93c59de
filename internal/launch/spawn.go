package launch

import (
	"cmp"
	"fmt"
	"slices"
	"syscall"

	"github.com/volley/volley/internal/launch/spawn"
	"github.com/volley/volley/internal/observe/stuck"
	"github.com/volley/volley/internal/pmi"
)

// A spawnRequest is a rank's request for a job. It lasts until that job has ended.
type spawnRequest struct {
	requester    *rank
	topic        int
	job          *launcher // nil while it is planned
	launched     bool
	released     bool
	exitReported bool
}

type spawnKey struct{ rank, topic int }

func (s *spawnRequest) parent() *launcher { return s.requester.host.job }
func (s *spawnRequest) key() spawnKey     { return spawnKey{s.requester.number, s.topic} }
func (s *spawnRequest) open() bool        { return s.parent().spawnRequests[s.key()] == s }

// handleNote acts on a rank's note.
func (l *launcher) handleNote(r *rank, note pmi.Note) {
	s := l.spawnRequests[spawnKey{r.number, note.Topic}]
	switch {
	case note.Verb == pmi.VerbAccuse:
		l.handleAccusation(r, note.Words)
	case note.Verb == pmi.VerbConfirm && !r.evicted && !r.lost:
		r.tell(note)
	case note.Verb == stuck.VerbOffer:
		r.reportTopic = note.Topic
	case note.Verb == stuck.VerbReport:
		l.takeReport(r, note.Words)
	case note.Verb == spawn.VerbSpawn && s == nil:
		l.plan(&spawnRequest{requester: r, topic: note.Topic}, note.Words)
	case note.Verb == spawn.VerbKill && s != nil:
		s.cancel("the spawned job was killed", syscall.SIGKILL)
	case note.Verb == spawn.VerbRelease && s != nil:
		s.released = true
	default:
		l.relay.HandleNote(r.number, note)
	}
}

// plan prepares a job on another goroutine, since that may look up names and read programs.
func (l *launcher) plan(s *spawnRequest, words []string) {
	l.spawnRequests[s.key()] = s
	base, home := l.first.Job, s.requester.host.Host
	go func() {
		job, err := l.allocation.newSpawned(l.over, base, l.planner, home, words)
		l.post(func() {
			s.job = job
			switch {
			case !s.open():
			case err != nil:
				s.close(err.Error())
			default:
				l.queue(s)
			}
		})
	}()
}

// launch starts a job that has been planned and has room.
func (s *spawnRequest) launch() {
	parent := s.parent()
	if parent.stopping || parent.ending() || s.requester.lost {
		s.close("the job that asked for it is ending")
		return
	}
	parent.spawnCount++
	s.launched, s.job.supervisor, s.job.origin, s.job.number = true, parent.supervisor, s, parent.spawnCount
	s.job.launch()
}

// cancel ends the job without counting that as its failure.
func (s *spawnRequest) cancel(why string, sig syscall.Signal) {
	if !s.launched {
		s.close(why)
		return
	}
	s.job.end(endedFromOutside(why), sig)
	if sig == syscall.SIGKILL {
		s.job.kill()
	}
}

// cancelSpawns ends the jobs that one rank has spawned, or that any has if requester is nil. It spares released jobs.
// Unless the parent aborted, it also spares jobs with FT that have formed.
func (l *launcher) cancelSpawns(requester *rank, aborted bool) {
	for _, s := range l.spawnRequests {
		free := s.released || s.launched && s.job.FT && s.job.formed && !aborted
		if !free && (requester == nil || requester == s.requester) {
			s.cancel("the job that asked for it has failed", syscall.SIGTERM)
		}
	}
}

func (s *spawnRequest) reply(verb string, words ...string) {
	s.requester.tell(pmi.Note{Topic: s.topic, Verb: verb, Words: words})
}

func (s *spawnRequest) close(why string) {
	delete(s.parent().spawnRequests, s.key())
	s.reply(spawn.VerbEnded, why)
}

// reportExit tells the rank that asked for this job of the first of its ranks to end.
func (l *launcher) reportExit(r *rank) {
	if s := l.origin; s != nil && !s.exitReported && l.started == len(l.ranks) {
		s.exitReported = true
		s.reply(spawn.VerbLost, cmp.Or(l.reason.explanation(), l.describe(r)+" "+cmp.Or(r.how, "exited with status 0")))
	}
}

// noteStart tells the rank that asked for this job when all its ranks have been started.
func (l *launcher) noteStart() {
	l.started++
	if l.origin == nil || l.started < len(l.ranks) {
		return
	}
	l.origin.reply(spawn.VerbStarted)
	if i := slices.IndexFunc(l.ranks, func(r rank) bool { return r.exited }); i >= 0 {
		l.reportExit(&l.ranks[i])
	}
}

// retireSpawned records the result of a spawned job. If the job never formed, only its requester is told.
func (l *launcher) retireSpawned() {
	v := l.reason
	if v.status == 0 && !l.hasSurvivor() {
		v = endReason{status: l.lostStatus, line: fmt.Sprintf("%s of job %d", noSurvivor, l.number), quiet: l.first.FT}
	}
	l.origin.close(cmp.Or(v.explanation(), "the spawned job has ended"))
	l.origin = nil // or a job would keep all its ancestors in memory
	switch {
	case !l.formed || v.quiet:
	case v.status == 0:
		l.childStatus = cmp.Or(l.childStatus, l.badStatus)
	default:
		l.output.say(v.explanation())
		if !l.first.FT {
			l.childStatus = cmp.Or(l.childStatus, v.status)
		}
	}
}
