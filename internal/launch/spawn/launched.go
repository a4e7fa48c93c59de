package spawn

import (
	"context"
	"errors"
	"os"
	"strings"

	"github.com/volley/volley/internal/launch/placement"
	"github.com/volley/volley/internal/pmi"
)

// Each job that a rank asks volley's launcher for has a topic of its own, with these verbs.
const (
	VerbSpawn   = "spawn" // opens the topic; see ParseRequest
	VerbKill    = "kill"
	VerbRelease = "release"

	// From the launcher. The last two have one word, which says how.
	VerbStarted = "started" // every rank
	VerbLost    = "lost"    // one rank
	VerbEnded   = "ended"   // nothing of the job is left; it closes the topic
)

// launched starts jobs through volley's launcher.
type launched struct{ launcher *pmi.Client }

type launchedJob struct {
	firstLoss
	launcher       *pmi.Client
	topic          int
	started, ended chan struct{}
}

func (s launched) Spawn(ctx context.Context, r Request) (Job, error) {
	if err := r.check(placement.MaxJobRanks); err != nil || ctx.Err() != nil {
		return nil, errors.Join(err, ctx.Err())
	}
	dir, _ := os.Getwd() // without one, the children start where the first job did
	j := &launchedJob{firstLoss: newFirstLoss(), launcher: s.launcher, started: make(chan struct{}, 1), ended: make(chan struct{})}
	topic, err := s.launcher.OpenTopic(VerbSpawn, r.words(dir), j.handleNote)
	if err != nil {
		return nil, err
	}
	j.topic = topic
	select {
	case <-j.started:
	case <-j.ended:
		if len(j.started) == 0 {
			return nil, j.Err()
		}
	case <-s.launcher.Lost():
		return nil, errors.New("the connection to the launcher has ended")
	case <-ctx.Done():
		j.Kill()
		return nil, ctx.Err()
	}
	return j, nil
}

func (j *launchedJob) handleNote(note pmi.Note) (more bool) {
	if note.Verb == VerbStarted {
		select {
		case j.started <- struct{}{}:
		default:
		}
		return true
	}
	j.lose(errors.New(strings.Join(note.Words, " ")))
	if note.Verb == VerbEnded {
		close(j.ended)
	}
	return note.Verb != VerbEnded
}

func (j *launchedJob) Kill() {
	j.send(VerbKill)
	select {
	case <-j.ended:
	case <-j.launcher.Lost():
	}
}

func (j *launchedJob) Release() {
	j.send(VerbRelease)
	j.launcher.Flush() // or news of this rank's death could overtake it
}

func (j *launchedJob) send(verb string) {
	_ = j.launcher.Tell(pmi.Note{Topic: j.topic, Verb: verb}) // a launcher that has gone has ended the job
}
