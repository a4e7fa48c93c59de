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
//  1. The keeper sends the records to an heir, which starts to listen and is then bound to serve.
//  2. It tells every rank. Each says that it has followed once the heir has admitted it.
//  3. It leaves all records in the connection of a rank that does not. That one cannot reach the
//     heir, or is stopped, and the heir may be gone when it wakes.
//  4. It hangs up on the heir last. Only then may the heir retire in its turn.
//
// Until then, the heir passes aborts on in both directions.

// searchTime bounds the search for an heir among ranks that do not answer.
const searchTime = 3 * patience

var errNoHeir = errors.New("no other rank took over the job's records, so ranks that have not talked yet may not find each other")

// retire closes the keeper of rank self, after a handover if any other rank remains.
func (k *keeper) retire(self int, gone map[int]bool) (err error) {
	defer k.close()
	k.leave(self)
	others := slices.DeleteFunc(k.othersThan(self), func(s *seat) bool { return gone[s.rank] })
	searchEnd := time.Now().Add(searchTime)
	for _, heir := range others {
		port, silent := k.bequeath(heir)
		if port != 0 {
			redirect(others, heir, port)
			k.leaveCopies(slices.DeleteFunc(others, func(s *seat) bool { return s == heir }))
			return nil
		}
		if silent {
			err = errNoHeir
		}
		if time.Now().After(searchEnd) {
			err = errNoHeir
			break
		}
	}
	k.leaveCopies(others)
	return err
}

// leaveCopies gives the records to those of seats that are still connected and lack them.
func (k *keeper) leaveCopies(seats []*seat) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.sendCopies(func(s *seat) bool { return !s.copies && !s.hasEnded() && slices.Contains(seats, s) })
}

// othersThan returns the ranks of a job that goes on, the highest first: ranks that close in order
// thus need one handover.
func (k *keeper) othersThan(self int) []*seat {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.verdict != nil {
		return nil
	}
	seats := slices.SortedFunc(maps.Values(k.seats), func(a, b *seat) int { return cmp.Compare(b.rank, a.rank) })
	return slices.DeleteFunc(seats, func(s *seat) bool { return s.rank == self })
}

// bequeath returns the port at which heir now listens, or else whether it is still there.
func (k *keeper) bequeath(heir *seat) (port uint16, remains bool) {
	for key, value := range k.records { // they have not changed since the fence
		if heir.hasEnded() {
			return 0, false
		}
		heir.send(message{Kind: record, Rank: key.rank, Key: key.key, Value: value})
	}
	heir.send(message{Kind: bequest})
	select {
	case port = <-heir.accepted:
	case <-heir.ended:
		return 0, false
	case <-time.After(patience):
	}
	return port, true
}

func redirect(seats []*seat, heir *seat, port uint16) {
	notice := message{Kind: moved, Rank: heir.rank, Port: port}
	if at := heir.conn.RemoteAddr().(*net.TCPAddr); !at.IP.IsLoopback() {
		notice.Host = hostOf(at)
	}
	for _, s := range seats {
		s.send(notice)
	}
	deadline := time.Now().Add(patience)
	for _, s := range seats {
		if s != heir {
			s.awaitEnd(deadline)
		}
	}
}

func hostOf(address net.Addr) string {
	host, _, _ := net.SplitHostPort(address.String())
	return host
}

// inherit answers a bequest that came over l. The port is 0 if this rank cannot listen.
func (m *Member) inherit(l *link, records map[recordKey][]byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.life.Err() != nil {
		l.conn.Close() // so that the keeper tries the next rank
		return
	}
	address := ":0"
	if !m.distributed {
		address = net.JoinHostPort(hostOf(l.conn.LocalAddr()), "0")
	}
	reply := message{Kind: accepted}
	if k, err := m.config.listen(address, m.job, m.distributed, records); err == nil {
		if unused := m.keeper; unused != nil { // from a bequest that this rank answered too late
			m.tasks.Go(unused.close)
		}
		m.keeper, m.predecessor, reply.Port = k, l, uint16(k.address.Port)
	}
	l.send(reply)
}

// follow connects to the heir that a notice over old names.
func (m *Member) follow(old *link, notice message) error {
	host := cmp.Or(notice.Host, hostOf(old.conn.RemoteAddr()))
	l, _, err := m.config.call(m.life, net.JoinHostPort(host, strconv.Itoa(int(notice.Port))), m.job)
	if err != nil {
		return fmt.Errorf("cannot reach its heir, rank %d: %w", notice.Rank, err)
	}
	m.attach(l, notice.Rank)
	return nil
}

// finish reads what a retiring keeper has left to say.
func (m *Member) finish(old *link, admitted bool) {
	defer context.AfterFunc(m.life, func() { old.conn.Close() })()
	if admitted || m.wantsCopy {
		old.send(message{Kind: followed})
	}
	_ = old.conn.SetReadDeadline(time.Now().Add(2 * patience)) // fails only if the read will
	_ = m.read(old)                                            // ends when the keeper hangs up
}
