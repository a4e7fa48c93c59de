package rendezvous

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/pmi"
)

// A server holds a job's records, and serves its ranks.
type server struct {
	job         uint64
	size        int
	distributed bool
	address     *net.TCPAddr
	connector   *oob.Connector
	tasks       sync.WaitGroup
	after       func(time.Duration) <-chan time.Time // the clock of a handover

	mu      sync.Mutex
	links   map[*link]struct{} // those open, admitted or not
	clients map[int]*client    // by rank, and kept after it has left
	records map[recordKey][]byte
	missing int         // ranks that have yet to reach the fence
	overdue *time.Timer // nil at a successor
	failure *message    // the failure or abort that ended the job
	relay   *pmi.Relay

	answers     chan offerAnswer // nil until it retires
	successor   *client          // nil until one has accepted
	redirection message          // to that
}

// A client is a rank that the server has admitted.
type client struct {
	*link
	rank       int
	records    int
	fenced     bool
	arrived    bool      // the rank has reached the fence, over this link or an earlier one
	replaces   *client   // the rank's last, until this one is attached
	copies     bool      // it wants every record
	attached   bool      // it has heard the welcome
	dropped    bool      // its link has ended
	cutAt      time.Time // when a reset ended that, if one did
	hasCopy    bool      // the server has left it the records, as it retires
	wasOffered bool      // it has been sent the records for a takeOver
	offered    bool      // it has yet to answer a takeOver
}

// listen starts a server. With records, it is the successor in a job that has formed.
func (cfg *Config) listen(address string, job uint64, distributed bool, records map[recordKey][]byte) (*server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	s := &server{
		job: job, size: cfg.Size, distributed: distributed, address: listener.Addr().(*net.TCPAddr),
		links: map[*link]struct{}{}, clients: map[int]*client{}, records: records, after: time.After,
	}
	s.relay = pmi.NewRelay(s.tell)
	if records == nil {
		s.records, s.missing = map[recordKey][]byte{}, cfg.Size
		s.overdue = time.AfterFunc(cfg.Timeout, func() { s.giveUp(cfg.Timeout) })
	}
	s.connector = newConnector(core.Name{Job: serverRole}, cfg.Secret, func(conn *oob.Conn, rank int) error {
		l := newLink(conn.Conn, conn.TLS)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.links[l] = struct{}{}
		s.tasks.Go(func() { s.serve(l, rank) })
		return nil
	})
	s.connector.Serve(listener)
	return s, nil
}

func (s *server) serve(l *link, rank int) {
	var c *client
	if m, err := l.receive(); err == nil && m.Kind == hello {
		c = s.admit(l, rank, m)
	}
	for c != nil {
		if m, err := l.receive(); err != nil || !s.handle(c, m) {
			s.drop(c, l.ending(err))
			break
		}
	}
	l.end()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.links, l)
}

// admit answers a hello, and returns nil if it refuses.
func (s *server) admit(l *link, rank int, m message) *client {
	s.mu.Lock()
	defer s.mu.Unlock()
	var refusal string
	switch {
	case m.Size != s.size || rank < 0 || rank >= s.size:
		refusal = fmt.Sprintf("%s is %d here, and %d at rank 0", envSize, m.Size, s.size)
	case s.failure != nil && s.failure.Kind == failed:
		refusal = s.failure.Text
	case m.Job != s.job && (m.Job != 0 || s.clients[rank] != nil || s.missing == 0):
		refusal = fmt.Sprintf("another process has taken rank %d; to restart one rank, restart them all", rank)
	default:
		l.send(message{Kind: welcome, Job: s.job, Distributed: s.distributed})
		if s.failure != nil {
			l.send(*s.failure)
		}
		c := &client{link: l, rank: rank, arrived: s.missing == 0, replaces: s.clients[rank]}
		if old := c.replaces; old != nil {
			c.arrived, c.copies = old.arrived, old.copies
			old.conn.Close()
		}
		s.clients[rank] = c
		return c
	}
	l.send(message{Kind: failed, Text: refusal})
	return nil
}

// handle reports whether the link goes on.
func (s *server) handle(c *client, m message) bool {
	if m.Kind == get {
		c.send(message{Kind: answer, ID: m.ID, Value: s.lookUp(recordKey{m.Rank, m.Key})})
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.clients[c.rank] != c:
		return false
	case m.Kind == attached:
		c.attached, c.replaces = true, nil
		if s.successor != nil {
			c.send(s.redirection)
		}
	case !c.attached:
		return false
	case m.Kind == note:
		if n, ok := pmi.ParseNote(m.Text); ok {
			s.relay.HandleNote(c.rank, n)
		}
	case m.Kind == closing:
		s.recordLeft(c.rank, pmi.VerbClosed)
		return false
	case m.Kind == record && !c.fenced && c.records < recordsPerRank:
		c.records++
		s.records[recordKey{c.rank, m.Key}] = m.Value
	case m.Kind == fence && !c.fenced:
		c.fenced, c.copies = true, m.Copy
		s.arrive(c)
	case m.Kind == abort:
		s.fail(m)
	case m.Kind == accepted && c.offered:
		s.answerOffer(offerAnswer{c, m.Port, m.Text})
	default: // followed, or out of order
		return false
	}
	return true
}

// arrive answers a fence. A rank repeats that on a new link, since the answer may have been lost. The caller holds mu.
func (s *server) arrive(c *client) {
	repeated := c.arrived
	if !repeated {
		c.arrived = true
		s.missing--
	}
	switch {
	case s.missing > 0 || s.failure != nil:
	case repeated:
		s.sendCopies(func(other *client) bool { return other == c && c.copies })
		c.send(message{Kind: formed})
	default:
		s.sendCopies(func(c *client) bool { return c.copies })
		s.broadcast(message{Kind: formed})
	}
}

// sendCopies gives every record to the ranks that need them. The caller holds mu.
func (s *server) sendCopies(needs func(*client) bool) {
	lines := sync.OnceValue(func() []byte { return message{Kind: copied}.appendLine(s.recordLines()) })
	for _, c := range s.clients {
		if needs(c) {
			c.write(lines())
		}
	}
}

// recordLines needs mu.
func (s *server) recordLines() (lines []byte) {
	for key, value := range s.records {
		lines = message{Kind: record, Rank: key.rank, Key: key.key, Value: value}.appendLine(lines)
	}
	return lines
}

// tell sends a note of the relay. The caller holds mu.
func (s *server) tell(rank int, n pmi.Note) { s.clients[rank].send(noteMessage(n)) }

func (s *server) lookUp(key recordKey) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.records[key]
}

// drop takes the end of a client's link.
func (s *server) drop(c *client, how ending) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c.dropped = true
	if c.offered {
		s.answerOffer(offerAnswer{from: c})
	}
	switch {
	case s.clients[c.rank] != c:
	case !c.attached && c.replaces == nil:
		delete(s.clients, c.rank)
	case !c.attached:
		s.clients[c.rank] = c.replaces
		s.awaitReturn(c.replaces)
	case how == cut:
		s.awaitReturn(c)
	case how == hungUp:
		s.recordLeft(c.rank, pmi.VerbFailed)
		fallthrough
	default:
		s.failIfForming(c.rank)
	}
}

// awaitReturn fails a job that is forming, unless a rank whose link was cut is back in time. The caller holds mu.
func (s *server) awaitReturn(c *client) {
	c.cutAt = time.Now()
	if s.missing == 0 {
		return
	}
	time.AfterFunc(dialTimeout, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.clients[c.rank] == c {
			s.failIfForming(c.rank)
		}
	})
}

// recordLeft keeps how a rank has left, and tells the successor. The caller holds mu.
func (s *server) recordLeft(rank int, verb string) {
	s.relay.Leave(rank, verb)
	if s.successor != nil {
		s.successor.send(message{Kind: left, Rank: rank, Text: verb})
	}
}

// failIfForming needs mu.
func (s *server) failIfForming(leaver int) {
	if s.missing > 0 {
		s.fail(message{Kind: failed, Text: fmt.Sprintf("rank %d left before the job had formed", leaver)})
	}
}

func (s *server) giveUp(timeout time.Duration) {
	const mostNamed = 10
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.missing == 0 {
		return
	}
	var named []string
	for rank := 0; len(named) < min(s.missing, mostNamed); rank++ {
		if c := s.clients[rank]; c == nil || !c.arrived {
			named = append(named, strconv.Itoa(rank))
		}
	}
	if s.missing > mostNamed {
		named = append(named, "...")
	}
	s.fail(message{Kind: failed, Text: fmt.Sprintf("%d of %d ranks did not arrive within %v (%s): %s",
		s.missing, s.size, timeout, envTimeout, strings.Join(named, ", "))})
}

// broadcastAbort returns once the abort is on its way to every rank that reads.
func (s *server) broadcastAbort(m message) {
	s.mu.Lock()
	s.fail(m)
	clients := slices.Collect(maps.Values(s.clients))
	s.mu.Unlock()
	deadline := time.Now().Add(stepTimeout)
	for _, c := range clients {
		await(c.flushed(), deadline)
	}
}

// fail ends the job, unless it has ended. The caller holds mu.
func (s *server) fail(failure message) {
	if s.failure == nil {
		s.failure = &failure
		s.broadcast(failure)
	}
}

// broadcast needs mu. Rank 0 is told last, since it is the first server, and may exit as soon as it hears.
func (s *server) broadcast(m message) {
	for _, c := range s.clientsDescending() {
		c.send(m)
	}
}

// clientsDescending needs mu.
func (s *server) clientsDescending() []*client {
	return slices.SortedFunc(maps.Values(s.clients), func(a, b *client) int { return cmp.Compare(b.rank, a.rank) })
}

func (s *server) close() {
	s.connector.Close()
	if s.overdue != nil {
		s.overdue.Stop()
	}
	s.mu.Lock()
	for l := range s.links {
		l.conn.Close()
	}
	s.mu.Unlock()
	s.tasks.Wait()
}
