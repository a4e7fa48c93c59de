package launch

import (
	"cmp"
	"fmt"
	"slices"
	"syscall"

	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/launch/spawn"
	"github.com/volley/volley/internal/observe/stuck"
	"github.com/volley/volley/internal/pmi"
)

// A spawning is a rank's request for a job, from then until that job has ended.
type spawning struct {
	asker    *rank
	topic    int
	job      *launcher // nil while it is planned
	launched bool
	released bool
	toldLost bool
}

type spawningKey struct{ rank, topic int }

func (s *spawning) parent() *launcher { return s.asker.host.job }
func (s *spawning) key() spawningKey  { return spawningKey{s.asker.number, s.topic} }
func (s *spawning) open() bool        { return s.parent().spawnings[s.key()] == s }

// hear acts on a rank's note.
func (l *launcher) hear(r *rank, note pmi.Note) {
	s := l.spawnings[spawningKey{r.number, note.Topic}]
	switch {
	case note.Verb == pmi.VerbAccuse:
		l.judge(r, note.Words)
	case note.Verb == stuck.VerbOffer:
		r.reportTopic = note.Topic
	case note.Verb == stuck.VerbReport:
		l.takeReport(r, note.Words)
	case note.Verb == spawn.VerbSpawn && s == nil:
		l.plan(&spawning{asker: r, topic: note.Topic}, note.Words)
	case note.Verb == spawn.VerbKill && s != nil:
		s.dismiss("the spawned job was killed", syscall.SIGKILL)
	case note.Verb == spawn.VerbRelease && s != nil:
		s.released = true
	}
}

// plan readies a job on another goroutine, since it may look up names and read programs.
func (l *launcher) plan(s *spawning, words []string) {
	l.spawnings[s.key()] = s
	base, home := l.first.Job, s.asker.host.Host
	go func() {
		job, err := l.site.newSpawned(l.over, base, l.planner, home, words)
		l.post(func() {
			switch s.job = job; {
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
func (s *spawning) launch() {
	parent := s.parent()
	if parent.stopping || parent.ending() || s.asker.lost {
		s.close("the job that asked for it is ending")
		return
	}
	parent.begotten++
	s.launched, s.job.family, s.job.origin, s.job.number = true, parent.family, s, parent.begotten
	s.job.launch()
}

// dismiss ends the job, which is no failure of its own.
func (s *spawning) dismiss(why string, sig syscall.Signal) {
	if !s.launched {
		s.close(why)
		return
	}
	s.job.end(dismissal(why), sig)
	if sig == syscall.SIGKILL {
		s.job.kill()
	}
}

// disown ends the jobs that depend on one rank, or with nil on any. Those with FT depend on nobody once they
// have formed, but an abort ends them too.
func (l *launcher) disown(asker *rank, aborted bool) {
	for _, s := range l.spawnings {
		free := s.released || s.launched && s.job.FT && s.job.formed && !aborted
		if !free && (asker == nil || asker == s.asker) {
			s.dismiss("the job that asked for it has failed", syscall.SIGTERM)
		}
	}
}

func (s *spawning) tell(verb string, words ...string) {
	s.asker.host.send(control.Note{Rank: s.asker.number, Note: pmi.Note{Topic: s.topic, Verb: verb, Words: words}})
}

func (s *spawning) close(why string) {
	delete(s.parent().spawnings, s.key())
	s.tell(spawn.VerbEnded, why)
}

// tellOfExit tells the rank that asked for this job of the first of its ranks to end.
func (l *launcher) tellOfExit(r *rank) {
	if s := l.origin; s != nil && !s.toldLost && l.started == len(l.ranks) {
		s.toldLost = true
		s.tell(spawn.VerbLost, cmp.Or(l.verdict.explanation(), l.describe(r)+" "+cmp.Or(r.how, "exited with status 0")))
	}
}

// noteStart tells the rank that asked for this job when all its ranks have been started.
func (l *launcher) noteStart() {
	if l.started++; l.origin == nil || l.started < len(l.ranks) {
		return
	}
	l.origin.tell(spawn.VerbStarted)
	if i := slices.IndexFunc(l.ranks, func(r rank) bool { return r.exited }); i >= 0 {
		l.tellOfExit(&l.ranks[i])
	}
}

// retireSpawned accounts for a spawned job that has ended. Until it has formed, it is only its asker's business.
func (l *launcher) retireSpawned() {
	v := l.verdict
	if v.status == 0 && !l.hasSurvivor() {
		v = verdict{status: l.lostStatus, line: fmt.Sprintf("%s of job %d", noSurvivor, l.number), quiet: l.first.FT}
	}
	l.origin.close(cmp.Or(v.explanation(), "the spawned job has ended"))
	l.origin = nil // or a job would keep all its forebears in memory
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
