// Package rendezvous forms a job that has no launcher.
//
// One rank is the server: it holds everyone's records, and each rank, itself included, has one
// encrypted connection to it. Rank 0 is the first server. A server that closes hands the records
// to a successor among the ranks that remain, so that its Close need not wait for theirs.
package rendezvous

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/volley/volley/internal/pmi"
)

// After oob's handshake, each message is a line of JSON.
//
//	rank                                server
//	hello{Size, Job}             ->
//	                             <-     welcome{Job, Distributed}, or failed{Text}
//	attached                     ->     until then the rank may hang up and try again
//	record{Key, Value}...        ->
//	fence{Copy}                  ->
//	                             <-     record{Rank, Key, Value}..., copied       if Copy
//	                             <-     formed, or failed{Text}
//	get{ID, Rank, Key}           ->
//	                             <-     answer{ID, Value}
//	note{Text}                   <->    for the relay of calls, as in package pmi
//	abort{Rank, Status, Text}    <->    passed on to every rank
//	                             <-     record{Rank, Key, Value}..., takeOver     to the successor
//	accepted{Port, Text}         ->     with no port it declines, and with a text for good
//	                             <-     left{Rank, Text}...                       to the successor
//	                             <-     moved{Rank, Host, Port}                   to every rank
//	followed                     ->
//	                             <-     record{Rank, Key, Value}..., copied       to those that did not
//	closing                      ->     an end of file without it means that the rank has failed
//
// After a reset the rank calls again, with the job's number in its hello, and repeats what has not been answered.
type kind string

const (
	hello    kind = "hello"
	welcome  kind = "welcome"
	failed   kind = "failed"
	record   kind = "record"
	fence    kind = "fence"
	formed   kind = "formed"
	get      kind = "get"
	answer   kind = "answer"
	abort    kind = "abort"
	takeOver kind = "take-over"
	accepted kind = "accepted"
	moved    kind = "moved"
	followed kind = "followed"
	copied   kind = "copied"
	attached kind = "attached"
	note     kind = "note"
	left     kind = "left"
	closing  kind = "closing"
)

type message struct {
	Kind        kind
	ID          uint64 `json:",omitzero"`
	Job         uint64 `json:",omitzero"` // 0 in a rank's first hello
	Rank        int    `json:",omitzero"`
	Size        int    `json:",omitzero"`
	Distributed bool   `json:",omitzero"`
	Copy        bool   `json:",omitzero"`
	Key         string `json:",omitzero"`
	Value       []byte `json:",omitzero"` // nil only if there is no such record
	Status      int    `json:",omitzero"`
	Text        string `json:",omitzero"`
	Host        string `json:",omitzero"` // empty for the sender's own
	Port        uint16 `json:",omitzero"`
}

const (
	maxLine        = 8 << 10
	recordsPerRank = 1024

	// stepTimeout bounds one step, for which the other end only has to be running.
	stepTimeout = 5 * time.Second
)

var errMalformed = errors.New("malformed rendezvous message")

type recordKey struct {
	rank int
	key  string
}

func (m message) appendLine(lines []byte) []byte {
	line, _ := json.Marshal(m) // every message has a JSON form
	return append(append(lines, line...), '\n')
}

func noteMessage(n pmi.Note) message { return message{Kind: note, Text: n.String()} }
