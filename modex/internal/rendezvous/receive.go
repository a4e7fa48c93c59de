package rendezvous

import (
	"errors"
	"fmt"
	"time"
)

// attach makes l, which leads to the server at a rank, the link that requests take.
func (m *Member) attach(l *link, serverRank int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ctx.Err() != nil {
		l.conn.Close()
		return
	}
	previous := m.current
	m.current = l
	close(m.replaced)
	m.replaced = make(chan struct{})
	m.tasks.Go(func() {
		defer l.end()
		err := m.read(l)
		if previous != nil {
			previous.awaitEnd(time.Now().Add(stepTimeout)) // it may still bring a copy
		}
		if current, _ := m.link(); current == l {
			// The error is quoted and not wrapped, since btl.ErrGone would be taken to mean the peer that was looked
			// up.
			m.stop(fmt.Errorf("lost rank %d, which kept the job's records: %s", serverRank, fmt.Sprint(err)))
		}
	})
}

func (m *Member) link() (l *link, replaced <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.current, m.replaced
}

// read acts on what a server sends, until the link is of no more use.
func (m *Member) read(l *link) error {
	records := map[recordKey][]byte{}
	for {
		in, err := l.receive()
		if err != nil {
			return err
		}
		switch in.Kind {
		case formed:
			m.markFormed()
		case failed:
			m.stop(errors.New(in.Text))
		case answer:
			m.deliver(in)
		case abort:
			m.handleAbort(in)
		case record:
			records[recordKey{in.Rank, in.Key}] = in.Value
		case copied:
			m.keepCopy(records)
			records = map[recordKey][]byte{}
		case takeOver:
			m.acceptHandover(l, records)
			records = map[recordKey][]byte{}
		case moved:
			if err := m.follow(l, in); in.Rank != m.config.Rank {
				m.finish(l, err == nil)
				return err
			}
		default:
			return errMalformed
		}
	}
}

// handleAbort passes an abort on before it acts, since acting ends the process.
func (m *Member) handleAbort(in message) {
	m.mu.Lock()
	server, predecessor := m.server, m.predecessor
	m.mu.Unlock()
	if predecessor != nil {
		predecessor.send(in)
	}
	if server != nil {
		server.broadcastAbort(in)
	}
	m.aborted.Do(func() {
		if in.Rank != m.config.Rank {
			m.onAbort(in.Rank, in.Status, in.Text)
		}
		m.stop(fmt.Errorf("rank %d aborted the job", in.Rank))
	})
}

func (m *Member) keepCopy(records map[recordKey][]byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.copied = records
}

func (m *Member) readCopy(key recordKey) (sealed []byte, hasCopy bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.copied[key], m.copied != nil
}

func (m *Member) expect(answers chan<- []byte) (id uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lastID++
	m.waiting[m.lastID] = answers
	return m.lastID
}

func (m *Member) forget(id uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.waiting, id)
}

func (m *Member) deliver(in message) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if answers := m.waiting[in.ID]; answers != nil {
		answers <- in.Value
		delete(m.waiting, in.ID)
	}
}
