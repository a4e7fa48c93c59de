package tree

import (
	"time"

	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/observe/stuck"
	"github.com/volley/volley/internal/pmi"
)

// The longest that a report is held.
const (
	outputDelay = 100 * time.Millisecond // a person or another rank may be waiting for it
	stepDelay   = 500 * time.Millisecond // it matters early only if the job is failing
)

// A step is a point that every host, or every rank, must reach before the launcher can act.
type step int

const (
	ready step = iota
	started
	entered
	done
	steps
)

// A batcher decides how long one of the launcher's children holds its subtree's reports. The launcher so gets one message
// for each step from each child, however many hosts there are.
type batcher struct {
	resize    // the latest
	dataLimit int

	reached [steps]int
	data    int // bytes of held output
}

// delay takes a report's message, and returns how long that and all before it may wait.
func (b *batcher) delay(m control.Message) time.Duration {
	switch m := m.(type) {
	case control.Ready:
		return b.reach(ready, b.Hosts, stepDelay)
	case control.Started:
		return b.reach(started, b.Ranks, stepDelay)
	case control.Entered:
		return b.reach(entered, b.Ranks, stepDelay)
	case control.Done:
		return b.reach(done, b.Hosts, outputDelay)
	case joined, ack, control.Wrapped:
		return stepDelay
	case control.Left, control.Closed, control.Exited:
		return outputDelay
	case control.Data:
		b.data += len(m.Bytes)
		if b.data < b.dataLimit {
			return outputDelay
		}
	case control.Note:
		if m.Note.Verb == pmi.VerbListen || m.Note.Verb == stuck.VerbOffer { // each rank sends these in Init
			return stepDelay
		}
	}
	return 0
}

func (b *batcher) reach(s step, all int, otherwise time.Duration) time.Duration {
	b.reached[s]++
	if b.reached[s] >= all {
		return 0
	}
	return otherwise
}
