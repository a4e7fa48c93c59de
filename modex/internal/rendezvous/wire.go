// Package rendezvous forms a job that has no launcher.
//
// One rank is the server: it holds everyone's records, and each rank, itself included, has one
// authenticated connection to it. Rank 0 is the first server. A server that closes hands the records
// to a successor among the ranks that remain, so that its Close need not wait for theirs.
package rendezvous

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"time"
)

// After oob's handshake, each message is a line of JSON.
//
//	rank                                server
//	hello{Size, Job}             ->
//	                             <-     welcome{Job, Distributed}, or failed{Text}
//	record{Key, Value}...        ->
//	fence{Copy}                  ->
//	                             <-     record{Rank, Key, Value}..., copied       if Copy
//	                             <-     formed, or failed{Text}
//	get{ID, Rank, Key}           ->
//	                             <-     answer{ID, Value}
//	abort{Rank, Status, Text}    <->    passed on to every rank
//	                             <-     record{Rank, Key, Value}..., takeOver     to the successor
//	accepted{Port}               ->
//	                             <-     moved{Rank, Host, Port}                   to every rank
//	followed                     ->
//	                             <-     record{Rank, Key, Value}..., copied       to those that did not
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
	Value       []byte `json:",omitzero"` // sealed, so empty only if there is no such record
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

// A link is one end of a connection between a rank and a server. Any goroutine may send.
type link struct {
	conn  net.Conn
	lines *bufio.Scanner
	ended chan struct{} // closed by its reader
}

func newLink(conn net.Conn) *link {
	return &link{conn: conn, lines: newScanner(conn), ended: make(chan struct{})}
}

func newScanner(r io.Reader) *bufio.Scanner {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxLine)
	return lines
}

// send leaves failures to the reader, which first gets what the other end said before it hung up.
func (l *link) send(m message) { l.write(m.appendLine(nil)) }

func (m message) appendLine(lines []byte) []byte {
	line, _ := json.Marshal(m) // every message has a JSON form
	return append(append(lines, line...), '\n')
}

func (l *link) write(lines []byte) {
	_ = l.conn.SetWriteDeadline(time.Now().Add(stepTimeout)) // fails only if the write will
	if _, err := l.conn.Write(lines); errors.Is(err, os.ErrDeadlineExceeded) {
		l.conn.Close()
	}
}

func (l *link) receive() (m message, err error) {
	if !l.lines.Scan() {
		return m, cmp.Or(l.lines.Err(), io.EOF)
	}
	if json.Unmarshal(l.lines.Bytes(), &m) != nil {
		return m, errMalformed
	}
	return m, nil
}

func (l *link) end() {
	l.conn.Close()
	close(l.ended)
}

func (l *link) hasEnded() bool {
	select {
	case <-l.ended:
		return true
	default:
		return false
	}
}

// awaitEnd waits until the link has ended, or the deadline has passed.
func (l *link) awaitEnd(deadline time.Time) {
	select {
	case <-l.ended:
	case <-time.After(time.Until(deadline)):
	}
}
