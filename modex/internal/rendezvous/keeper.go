package rendezvous

import (
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/oob"
)

// A keeper holds a job's records, and serves its ranks.
type keeper struct {
	job         uint64
	size        int
	distributed bool
	address     *net.TCPAddr
	connector   *oob.Connector
	tasks       sync.WaitGroup

	// Messages to all ranks are sent with mu held, so whoever takes it knows that they are out.
	mu      sync.Mutex
	links   map[*link]struct{} // those open, admitted or not
	seats   map[int]*seat      // by rank, and kept after it has left
	records map[recordKey][]byte
	missing int         // ranks that have yet to reach the fence
	overdue *time.Timer // nil at an heir
	verdict *message    // the failure or abort that ended the job
}

// A seat is a rank that was admitted.
type seat struct {
	*link
	rank     int
	records  int
	fenced   bool
	copies   bool        // it wants every record
	accepted chan uint16 // the port at which it will keep the records
}

// listen starts a keeper. With records, it is the heir in a job that has formed.
func (c *Config) listen(address string, job uint64, distributed bool, records map[recordKey][]byte) (*keeper, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	k := &keeper{
		job: job, size: c.Size, distributed: distributed, address: listener.Addr().(*net.TCPAddr),
		links: map[*link]struct{}{}, seats: map[int]*seat{}, records: records,
	}
	if records == nil {
		k.records, k.missing = map[recordKey][]byte{}, c.Size
		k.overdue = time.AfterFunc(c.Timeout, func() { k.giveUp(c.Timeout) })
	}
	k.connector = newConnector(core.Name{Job: keeperRole}, c.Secret, func(conn net.Conn, rank int) error {
		l := newLink(conn)
		k.mu.Lock()
		defer k.mu.Unlock()
		k.links[l] = struct{}{}
		k.tasks.Go(func() { k.serve(l, rank) })
		return nil
	})
	k.connector.Serve(listener)
	return k, nil
}

func (k *keeper) serve(l *link, rank int) {
	var s *seat
	if m, err := l.receive(); err == nil && m.Kind == hello {
		s = k.admit(l, rank, m)
	}
	for s != nil {
		if m, err := l.receive(); err != nil || !k.handle(s, m) {
			k.leave(rank)
			break
		}
	}
	l.end()
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.links, l)
}

// admit answers a hello, and returns nil if it refuses.
func (k *keeper) admit(l *link, rank int, m message) *seat {
	k.mu.Lock()
	defer k.mu.Unlock()
	var objection string
	switch {
	case m.Size != k.size || rank < 0 || rank >= k.size:
		objection = fmt.Sprintf("%s is %d here, and %d at rank 0", envSize, m.Size, k.size)
	case k.verdict != nil && k.verdict.Kind == failed:
		objection = k.verdict.Text
	case k.seats[rank] != nil || k.missing == 0 && m.Job != k.job:
		objection = fmt.Sprintf("another process has taken rank %d; to restart one rank, restart them all", rank)
	default:
		l.send(message{Kind: welcome, Job: k.job, Distributed: k.distributed})
		if k.verdict != nil {
			l.send(*k.verdict)
		}
		k.seats[rank] = &seat{link: l, rank: rank, fenced: k.missing == 0, accepted: make(chan uint16, 1)}
		return k.seats[rank]
	}
	l.send(message{Kind: failed, Text: objection})
	return nil
}

// handle reports whether the link goes on.
func (k *keeper) handle(s *seat, m message) bool {
	if m.Kind == get {
		s.send(message{Kind: answer, ID: m.ID, Value: k.lookUp(recordKey{m.Rank, m.Key})})
		return true
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	switch {
	case m.Kind == record && !s.fenced && s.records < recordsPerRank:
		s.records++
		k.records[recordKey{s.rank, m.Key}] = m.Value
	case m.Kind == fence && !s.fenced:
		s.fenced, s.copies = true, m.Copy
		if k.missing--; k.missing == 0 && k.verdict == nil {
			k.sendCopies(func(s *seat) bool { return s.copies })
			k.tellAll(message{Kind: formed})
		}
	case m.Kind == abort:
		k.conclude(m)
	case m.Kind == accepted && len(s.accepted) == 0:
		s.accepted <- m.Port
	default: // followed, or out of order
		return false
	}
	return true
}

// sendCopies gives every record to the ranks that need them. The caller holds mu.
func (k *keeper) sendCopies(needs func(*seat) bool) {
	lines := sync.OnceValue(func() (lines []byte) {
		for key, value := range k.records {
			lines = message{Kind: record, Rank: key.rank, Key: key.key, Value: value}.appendLine(lines)
		}
		return message{Kind: copied}.appendLine(lines)
	})
	var writes sync.WaitGroup // so that stopped ranks cost one wait between them
	for _, s := range k.seats {
		if needs(s) {
			writes.Go(func() { s.write(lines()) })
		}
	}
	writes.Wait()
}

func (k *keeper) lookUp(key recordKey) []byte {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.records[key]
}

// leave fails a job that is still forming.
func (k *keeper) leave(rank int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.missing > 0 {
		k.conclude(message{Kind: failed, Text: fmt.Sprintf("rank %d left before the job had formed", rank)})
	}
}

func (k *keeper) giveUp(timeout time.Duration) {
	const mostNamed = 10
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.missing == 0 {
		return
	}
	var named []string
	for rank := 0; len(named) < min(k.missing, mostNamed); rank++ {
		if s := k.seats[rank]; s == nil || !s.fenced {
			named = append(named, strconv.Itoa(rank))
		}
	}
	if k.missing > mostNamed {
		named = append(named, "...")
	}
	k.conclude(message{Kind: failed, Text: fmt.Sprintf("%d of %d ranks did not arrive within %v (%s): %s",
		k.missing, k.size, timeout, envTimeout, strings.Join(named, ", "))})
}

// spread returns once every rank has been told of an abort.
func (k *keeper) spread(m message) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.conclude(m)
}

// conclude ends the job, unless it has ended. The caller holds mu.
func (k *keeper) conclude(verdict message) {
	if k.verdict == nil {
		k.verdict = &verdict
		k.tellAll(verdict)
	}
}

// tellAll needs mu.
func (k *keeper) tellAll(m message) {
	for _, s := range k.seats {
		s.send(m)
	}
}

func (k *keeper) close() {
	k.connector.Close()
	if k.overdue != nil {
		k.overdue.Stop()
	}
	k.mu.Lock()
	for l := range k.links {
		l.conn.Close()
	}
	k.mu.Unlock()
	k.tasks.Wait()
}
