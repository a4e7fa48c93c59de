package pmi

import (
	"maps"
	"strconv"
	"sync"
)

// Calls paces the calls that go over one connection: each is sent once the one before has been taken. So a reader that
// is stopped or cut off has one call in flight. Of those that wait, only the latest for each rank is kept.
// It is safe for concurrent use.
type Calls struct {
	// Send must not block, or use the Calls. It may drop the call, and returns false then.
	Send func(rank int, call Note) (sent bool)

	mu       sync.Mutex
	order    []int
	texts    map[int]string
	inFlight bool
}

// Add sends or queues a call to or from a rank.
func (c *Calls) Add(rank int, text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.texts == nil {
		c.texts = map[int]string{}
	}
	if _, queued := c.texts[rank]; !queued {
		c.order = append(c.order, rank)
	}
	c.texts[rank] = text
	c.sendNext()
}

// Taken says that the call in flight has arrived, or never will.
func (c *Calls) Taken() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inFlight = false
	c.sendNext()
}

func (c *Calls) sendNext() {
	for !c.inFlight && len(c.order) > 0 {
		rank := c.order[0]
		c.order = c.order[1:]
		c.inFlight = c.Send(rank, Note{Verb: VerbCall, Words: []string{strconv.Itoa(rank), c.texts[rank]}})
		delete(c.texts, rank)
	}
}

// ParseCall reads the words of a VerbCall.
func ParseCall(words []string) (rank int, text string, ok bool) {
	if len(words) != 2 {
		return 0, "", false
	}
	rank, err := strconv.Atoi(words[0])
	return rank, words[1], err == nil
}

// A Relay passes calls between the ranks of one job, and answers for those that have left. It is not safe for
// concurrent use.
type Relay struct {
	tell      func(rank int, note Note)
	listeners map[int]*Calls
	left      map[int]string // VerbClosed or VerbFailed
}

// NewRelay returns a relay that sends its notes with tell, which must keep their order and not block.
func NewRelay(tell func(rank int, note Note)) *Relay {
	return &Relay{tell: tell, listeners: map[int]*Calls{}, left: map[int]string{}}
}

// HandleNote takes a rank's note, and ignores one that is not for a relay.
func (r *Relay) HandleNote(from int, note Note) {
	if r.left[from] != "" {
		return
	}
	switch note.Verb {
	case VerbListen:
		r.listeners[from] = &Calls{Send: func(caller int, call Note) (sent bool) {
			if r.left[caller] != "" { // the rank may have heard so already
				return false
			}
			r.tell(from, call)
			return true
		}}
	case VerbTaken:
		if calls := r.listeners[from]; calls != nil {
			calls.Taken()
		}
	case VerbCall:
		if to, text, ok := ParseCall(note.Words); ok {
			r.call(from, to, text)
		}
		r.tell(from, Note{Verb: VerbTaken})
	}
}

func (r *Relay) call(from, to int, text string) {
	if verb := r.left[to]; verb != "" {
		r.tell(from, Note{Verb: verb, Words: []string{strconv.Itoa(to)}})
	} else if calls := r.listeners[to]; calls != nil {
		calls.Add(from, text)
	}
}

// Leave records how a rank has left, as VerbClosed or VerbFailed, unless that is known already.
func (r *Relay) Leave(rank int, verb string) {
	if r.left[rank] == "" {
		r.left[rank] = verb
		delete(r.listeners, rank)
	}
}

// Left returns what Leave has recorded, by rank.
func (r *Relay) Left() map[int]string { return maps.Clone(r.left) }
