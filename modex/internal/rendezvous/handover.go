package rendezvous

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"time"
)

// A handover loses no rank and no abort, because its connections overlap:
//
//  1. The server sends the records to a successor, which starts to listen and is then bound to serve.
//  2. It tells every rank. Each says that it has followed once the successor has admitted it.
//  3. It leaves all records in the connection of a rank that does not. That one cannot reach the
//     successor, or is stopped, and the successor may be gone when it wakes.
//  4. It hangs up on the successor last. Only then may the successor retire in its turn.
//
// Until then, the successor passes aborts on in both directions.

// searchTimeout bounds the search for a successor among ranks that do not answer.
const searchTimeout = 3 * stepTimeout

var errNoSuccessor = errors.New("no other rank took over the job's records, so ranks that have not talked yet may not find each other")

// retire closes the server of rank self, after a handover if any other rank remains.
func (s *server) retire(self int, gone map[int]bool) (err error) {
	defer s.close()
	s.leave(self)
	others := slices.DeleteFunc(s.othersThan(self), func(c *client) bool { return gone[c.rank] })
	searchEnd := time.Now().Add(searchTimeout)
	for _, successor := range others {
		port, silent := s.handOver(successor)
		if port != 0 {
			s.redirect(others, successor, port)
			s.leaveCopies(slices.DeleteFunc(others, func(c *client) bool { return c == successor }))
			return nil
		}
		if silent {
			err = errNoSuccessor
		}
		if time.Now().After(searchEnd) {
			err = errNoSuccessor
			break
		}
	}
	s.leaveCopies(others)
	return err
}

// leaveCopies gives the records to those of clients that are still connected and lack them.
func (s *server) leaveCopies(clients []*client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sendCopies(func(c *client) bool { return !c.copies && !c.hasEnded() && slices.Contains(clients, c) })
}

// othersThan returns the ranks of a job that goes on, the highest first: ranks that close in order
// thus need one handover.
func (s *server) othersThan(self int) []*client {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure != nil {
		return nil
	}
	clients := slices.SortedFunc(maps.Values(s.clients), func(a, b *client) int { return cmp.Compare(b.rank, a.rank) })
	return slices.DeleteFunc(clients, func(c *client) bool { return c.rank == self })
}

// handOver sends successor the records, and returns the port at which it now listens. If there is none, remains says
// whether it is still connected.
func (s *server) handOver(successor *client) (port uint16, remains bool) {
	for key, value := range s.records { // they have not changed since the fence
		if successor.hasEnded() {
			return 0, false
		}
		successor.send(message{Kind: record, Rank: key.rank, Key: key.key, Value: value})
	}
	successor.send(message{Kind: takeOver})
	select {
	case port = <-successor.accepted:
	case <-successor.ended:
		return 0, false
	case <-s.after(stepTimeout):
	}
	return port, true
}

// redirect sends the clients to successor, and waits until they have followed or time is up.
func (s *server) redirect(clients []*client, successor *client, port uint16) {
	notice := message{Kind: moved, Rank: successor.rank, Port: port}
	if at := successor.conn.RemoteAddr().(*net.TCPAddr); !at.IP.IsLoopback() {
		notice.Host = hostOf(at)
	}
	for _, c := range clients {
		c.send(notice)
	}
	timeout := s.after(stepTimeout)
	for _, c := range clients {
		if c == successor {
			continue
		}
		select {
		case <-c.ended:
		case <-timeout:
			return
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
		l.conn.Close() // so that the server tries the next rank
		return
	}
	address := ":0"
	if !m.distributed {
		address = net.JoinHostPort(hostOf(l.conn.LocalAddr()), "0")
	}
	reply := message{Kind: accepted}
	if s, err := m.config.listen(address, m.job, m.distributed, records); err == nil {
		if unused := m.server; unused != nil { // from a takeOver that this rank answered too late
			m.tasks.Go(unused.close)
		}
		m.server, m.predecessor, reply.Port = s, l, uint16(s.address.Port)
	}
	l.send(reply)
}

// follow connects to the successor that a notice over old names.
func (m *Member) follow(old *link, notice message) error {
	host := cmp.Or(notice.Host, hostOf(old.conn.RemoteAddr()))
	l, _, err := m.config.dial(m.ctx, net.JoinHostPort(host, strconv.Itoa(int(notice.Port))), m.job)
	if err != nil {
		return fmt.Errorf("cannot reach its successor, rank %d: %w", notice.Rank, err)
	}
	m.attach(l, notice.Rank)
	return nil
}

// finish reads what a retiring server has left to say.
func (m *Member) finish(old *link, admitted bool) {
	defer context.AfterFunc(m.ctx, func() { old.conn.Close() })()
	if admitted || m.wantsCopy {
		old.send(message{Kind: followed})
	}
	_ = old.conn.SetReadDeadline(time.Now().Add(2 * stepTimeout)) // fails only if the read will
	_ = m.read(old)                                               // ends when the server hangs up
}
