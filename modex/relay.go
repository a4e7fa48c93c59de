package modex

import (
	"strconv"
	"sync"

	"github.com/volley/volley/internal/pmi"
)

// noteRelay implements [Relay] by notes to and from a [pmi.Relay].
type noteRelay struct {
	tell  func(pmi.Note) // does not block
	lost  <-chan struct{}
	calls pmi.Calls

	mu   sync.Mutex // held while hear runs, so Call must not take it
	hear func(News)
}

func newNoteRelay(tell func(pmi.Note), lost <-chan struct{}) *noteRelay {
	r := &noteRelay{tell: tell, lost: lost, hear: func(News) {}}
	r.calls.Send = func(_ int, call pmi.Note) (sent bool) {
		tell(call)
		return true
	}
	return r
}

func (r *noteRelay) Listen(hear func(News)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hear = hear
}

func (r *noteRelay) Call(rank int, text string) bool {
	select {
	case <-r.lost:
		return false
	default:
		r.calls.Add(rank, text[:min(len(text), MaxValue)])
		return true
	}
}

func (r *noteRelay) handleNote(note pmi.Note) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch note.Verb {
	case pmi.VerbTaken:
		r.calls.Taken()
	case pmi.VerbCall:
		if rank, text, ok := pmi.ParseCall(note.Words); ok {
			r.hear(News{rank, Called, text})
		}
		r.tell(pmi.Note{Verb: pmi.VerbTaken})
	case pmi.VerbClosed:
		r.hearOfEach(note.Words, Closed)
	case pmi.VerbFailed:
		r.hearOfEach(note.Words, Failed)
	}
}

func (r *noteRelay) hearOfEach(ranks []string, event Event) {
	for _, word := range ranks {
		if rank, err := strconv.Atoi(word); err == nil {
			r.hear(News{Rank: rank, Event: event})
		}
	}
}
