// Package stuck has a rank tell its launcher what it is waiting for, and which messages it holds.
package stuck

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/pmi"
)

// The verbs of the launcher topic that a rank opens in Init.
const (
	VerbOffer  = "can_report" // from the rank
	VerbAsk    = "ask_report" // from the launcher
	VerbReport = "report"     // from the rank, with lines of text
)

// MaxLines is the length of the longest report.
const MaxLines = 6 * (linesPerList + 1)

// lockTimeout is how long a report waits for the message layer's lock. It is well within the launcher's own timeout.
const lockTimeout = time.Second

// A Rank is what a report is made from.
type Rank struct {
	Self     core.Name
	Inspect  func(visit func(core.Item)) core.Usage
	Services func() core.Services
	// Context names a context's communicator, and says whether the program's own messages use it.
	Context func(context uint64) (comm string, users bool)
}

// Offer answers the launcher's requests for a report from now on. It starts no goroutine until one comes.
func (r Rank) Offer(launcher *pmi.Client) {
	var answering atomic.Bool
	_, _ = launcher.OpenTopic(VerbOffer, nil, func(note pmi.Note) (more bool) { // if the connection is broken, Init will report it
		if note.Verb == VerbAsk && !answering.Swap(true) {
			go func() {
				defer answering.Store(false)
				_ = launcher.Tell(pmi.Note{Topic: note.Topic, Verb: VerbReport, Words: r.report()}) // nobody is left to tell
			}()
		}
		return true
	})
}

func (r Rank) report() []string {
	lines := calls()
	items := make(chan []string, 1)
	go func() { items <- append(r.items(), describeServices(r.Services())...) }()
	select {
	case more := <-items:
		return append(lines, more...)
	case <-time.After(lockTimeout):
		return append(lines, "its message layer is locked, perhaps by an observer or a logger that does not return")
	}
}

const linesPerList = 6

// A list counts how often each of the first few distinct values was added, and how many other values were.
type list[T comparable] struct {
	values []T
	counts [linesPerList]int
	others int
}

func (l *list[T]) add(value T) {
	switch i := slices.Index(l.values, value); {
	case i >= 0:
		l.counts[i]++
	case len(l.values) < linesPerList:
		l.counts[len(l.values)], l.values = 1, append(l.values, value)
	default:
		l.others++
	}
}

func (l *list[T]) lines(describe func(T) string, plural string) (lines []string) {
	for i, value := range l.values {
		line := describe(value)
		if l.counts[i] > 1 {
			line += fmt.Sprintf(" (%d times)", l.counts[i])
		}
		lines = append(lines, line)
	}
	if l.others > 0 {
		lines = append(lines, fmt.Sprintf("more %s: %d", plural, l.others))
	}
	return lines
}
