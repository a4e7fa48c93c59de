package rendezvous

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/volley/volley/internal/oob/inet"
	"github.com/volley/volley/internal/pmi"
)

// A handover loses no rank and no abort, because its connections overlap:
//
//  1. The server sends the records to a successor, which starts to listen and is then bound to serve. From then on it
//     also tells the successor of every rank that has left.
//  2. It tells every rank. Each says that it has followed once the successor has admitted it.
//  3. It leaves all records in the connection of a rank that does not. That one cannot reach the
//     successor, or is stopped, and the successor may be gone when it wakes.
//  4. It hangs up on the successor last. Only then may the successor retire in its turn.
//
// Until then, the successor passes aborts on in both directions.

const (
	// goneTimeout bounds the wait for ranks that are known to be gone. One that is still in Close says so within it.
	goneTimeout = stepTimeout / 10

	// returnTime is how long a rank may take to call again after a reset. It may be dead.
	returnTime = 2 * longestPause

	offerPause   = 50 * time.Millisecond // before a rank that could not listen is asked again
	transitPause = 2 * time.Millisecond  // between looks at what is unacknowledged
)

var errNoSuccessor = errors.New("no other rank took over the job's records, so ranks that have not talked yet may not find each other")

// An offerAnswer ends a takeOver. The port is 0 if the client cannot listen, or its link has ended.
type offerAnswer struct {
	from    *client
	port    uint16
	refusal string // why it is no use asking again, or empty
}

// retire closes the server of rank self, after a handover if any other rank remains. It waits until deadline for ranks
// that are out of reach.
func (s *server) retire(self int, gone map[int]bool, deadline time.Time) error {
	defer s.close()
	remains := func(c *client) bool { return c.rank != self && !gone[c.rank] }
	for s.any(func(c *client) bool { return remains(c) && c.mayReturn() }) && time.Now().Before(deadline) {
		time.Sleep(transitPause)
	}
	others := s.resign(self)
	successor, port := s.findSuccessor(slices.DeleteFunc(slices.Clone(others), func(c *client) bool { return !remains(c) }), deadline)
	if successor != nil {
		s.redirect(self, others, gone, successor, port)
	}
	for ; ; time.Sleep(transitPause) {
		s.leaveCopies(func(c *client) bool { return remains(c) && (successor == nil || c.rank != successor.rank) })
		// What is unacknowledged when a socket is closed is lost as soon as the other end sends anything.
		switch unsettled := s.any(func(c *client) bool { return remains(c) && (c.mayReturn() || c.inTransit()) }); {
		case !unsettled:
			return nil
		case time.Now().Before(deadline):
		case successor == nil:
			return errNoSuccessor
		default:
			return nil
		}
	}
}

// mayReturn reports whether a rank is calling again after a reset, or probably is. It needs the server's lock.
func (c *client) mayReturn() bool { return c.replaces != nil || time.Since(c.cutAt) < returnTime }

// any reports whether the job goes on, and test holds for any client. It takes the lock.
func (s *server) any(test func(*client) bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failure == nil && slices.ContainsFunc(slices.Collect(maps.Values(s.clients)), test)
}

// leaveCopies gives the records to those of some ranks that are connected, and lack them.
func (s *server) leaveCopies(wanted func(*client) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sendCopies(func(c *client) bool {
		needs := wanted(c) && !c.copies && !c.hasCopy && !c.dropped && s.failure == nil
		c.hasCopy = c.hasCopy || needs
		return needs
	})
}

// resign records that rank self has closed. It returns the other ranks of a job that goes on, the highest first: ranks
// that close in order thus need one handover.
func (s *server) resign(self int) []*client {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.recordLeft(self, pmi.VerbClosed)
	s.failIfForming(self)
	if s.failure != nil {
		return nil
	}
	s.answers = make(chan offerAnswer, len(s.clients))
	return slices.DeleteFunc(s.clientsDescending(), func(c *client) bool { return c.rank == self || c.dropped })
}

// findSuccessor returns the first candidate to accept, and the port at which it now listens, or nil. It asks the next
// whenever one has declined or has been silent for a step.
func (s *server) findSuccessor(candidates []*client, deadline time.Time) (successor *client, port uint16) {
	candidates = slices.Clone(candidates)
	var asked []*client // they have yet to answer
	var refusal string
	defer func() {
		if successor == nil && refusal != "" {
			slog.Warn("volley: no rank can take over the rendezvous, so the others will not hear of an Abort or of ranks that leave", "reason", refusal)
		}
	}()
	for len(candidates)+len(asked) > 0 && time.Now().Before(deadline) {
		if len(candidates) > 0 {
			s.offer(candidates[0])
			asked, candidates = append(asked, candidates[0]), candidates[1:]
		}
		select {
		case answer := <-s.answers:
			if answer.port != 0 {
				return answer.from, answer.port
			}
			asked = slices.DeleteFunc(asked, func(c *client) bool { return c == answer.from })
			if answer.refusal != "" {
				refusal = fmt.Sprintf("rank %d: %s", answer.from.rank, answer.refusal)
			} else if s.isConnected(answer.from) { // it may be short of descriptors just now
				candidates = append(candidates, answer.from)
				time.Sleep(offerPause)
			}
		case <-s.after(stepTimeout):
			if len(candidates) == 0 && !slices.ContainsFunc(asked, (*client).inTransit) {
				return nil, 0 // those that remain are stopped
			}
		}
	}
	return nil, 0
}

// offer asks a client to take over. One answer follows.
func (s *server) offer(c *client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.dropped {
		s.answerOffer(offerAnswer{from: c})
		return
	}
	if !c.wasOffered {
		c.write(s.recordLines())
	}
	c.offered, c.wasOffered = true, true
	c.send(message{Kind: takeOver})
}

// answerOffer needs mu.
func (s *server) answerOffer(answer offerAnswer) {
	answer.from.offered = false
	s.answers <- answer
}

func (s *server) isConnected(c *client) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !c.dropped
}

// redirect sends the clients to successor, and waits until they have followed or time is up.
func (s *server) redirect(self int, clients []*client, gone map[int]bool, successor *client, port uint16) {
	notice := message{Kind: moved, Rank: successor.rank, Port: port}
	if at := successor.conn.RemoteAddr().(*net.TCPAddr); !at.IP.IsLoopback() {
		notice.Host = hostOf(at)
	}
	s.mu.Lock()
	s.successor, s.redirection = successor, notice
	for rank, verb := range s.relay.Left() {
		s.recordLeft(rank, verb)
	}
	for _, c := range s.clients {
		if c.attached && !c.dropped && c.rank != self {
			c.send(notice)
		}
	}
	s.mu.Unlock()
	timeout, goneDeadline := s.after(stepTimeout), time.Now().Add(goneTimeout)
	for _, c := range clients {
		if gone[c.rank] {
			await(c.ended, goneDeadline)
		} else if c != successor {
			select {
			case <-c.ended:
			case <-timeout:
				return
			}
		}
	}
}

func hostOf(address net.Addr) string {
	host, _, _ := net.SplitHostPort(address.String())
	return host
}

// acceptHandover answers a takeOver that came over l. The port is 0 if this rank cannot listen.
func (m *Member) acceptHandover(l *link, records map[recordKey][]byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ctx.Err() != nil {
		l.sayClosing() // so that the server tries the next rank
		return
	}
	host := "" // every address
	if !m.distributed {
		host = hostOf(l.conn.LocalAddr())
	}
	var s *server
	err := m.ports.Search().Listen(func(port uint16) (err error) {
		s, err = m.config.listen(net.JoinHostPort(host, strconv.Itoa(int(port))), m.job, m.distributed, records)
		return err
	})
	reply := message{Kind: accepted}
	if errors.Is(err, inet.ErrNoPort) {
		reply.Text = err.Error()
	} else if err == nil {
		if unused := m.server; unused != nil { // from a takeOver that this rank answered too late
			m.tasks.Go(unused.close)
		}
		m.server, m.predecessor, reply.Port = s, l, uint16(s.address.Port)
	}
	l.send(reply)
}

// follow connects to the successor that a notice over old names.
func (m *Member) follow(old *link, notice message) error {
	address := net.JoinHostPort(cmp.Or(notice.Host, hostOf(old.conn.RemoteAddr())), strconv.Itoa(int(notice.Port)))
	err := m.redial(address, notice.Rank)
	switch {
	case notice.Rank == m.config.Rank: // the server hangs up on its successor
	case m.ctx.Err() != nil:
		old.sayClosing()
	case err == nil || m.wantsCopy:
		old.send(message{Kind: followed})
	}
	if err != nil {
		return fmt.Errorf("cannot reach its successor, rank %d: %w", notice.Rank, err)
	}
	return nil
}
