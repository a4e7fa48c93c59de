package rendezvous

import (
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/volley/volley/internal/pmi"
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
	m.current, m.links[l] = l, struct{}{}
	m.notifyChange()
	l.send(message{Kind: attached})
	if m.onNote != nil {
		l.send(noteMessage(pmi.Note{Verb: pmi.VerbListen}))
	}
	if m.fence != nil && m.formed.Err() == nil {
		l.write(m.fence)
	}
	m.tasks.Go(func() {
		m.handleNote(pmi.Note{Verb: pmi.VerbTaken}) // the last server may never answer
		err := m.read(l, serverRank)
		if previous != nil {
			await(previous.ended, time.Now().Add(stepTimeout)) // it may still bring a copy
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.links, l)
		if m.current == l {
			// The error is quoted and not wrapped, since btl.ErrGone would be taken to mean the peer that was looked
			// up.
			m.stop(fmt.Errorf("lost rank %d, which kept the job's records: %s", serverRank, fmt.Sprint(err)))
		}
	})
}

// notifyChange needs mu.
func (m *Member) notifyChange() {
	close(m.changed)
	m.changed = make(chan struct{})
}

func (m *Member) link() (l *link, changed <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.current, m.changed
}

// read acts on what a server sends, and ends the link. If the server has named a successor, read returns once this rank
// has followed, or with the reason why it could not. The same goes for a link that is cut, and a new one to its server.
func (m *Member) read(l *link, serverRank int) error {
	records := map[recordKey][]byte{}
	var following chan error
	in, err := l.receive()
	for ; err == nil; in, err = l.receive() {
		switch in.Kind {
		case formed:
			m.markFormed()
		case failed:
			m.stop(errors.New(in.Text))
		case answer:
			m.deliver(in)
		case abort:
			m.handleAbort(in)
		case note:
			if n, ok := pmi.ParseNote(in.Text); ok {
				m.handleNote(n)
			}
		case record:
			records[recordKey{in.Rank, in.Key}] = in.Value
		case copied:
			m.keepCopy(records)
			records = map[recordKey][]byte{}
		case takeOver:
			m.acceptHandover(l, maps.Clone(records))
		case left:
			m.inherit(in)
		case moved:
			result := make(chan error, 1)
			following = result
			notice := in
			m.tasks.Go(func() { result <- m.follow(l, notice) })
		default:
			l.end()
			return errMalformed
		}
	}
	how := l.ending(err)
	l.end()
	if following != nil {
		return <-following
	}
	if current, _ := m.link(); how == cut && current == l {
		if again := m.redial(l.conn.RemoteAddr().String(), serverRank); again != nil {
			return fmt.Errorf("%w, and then %w", err, again)
		}
	}
	return err
}

func (m *Member) handleNote(n pmi.Note) {
	m.mu.Lock()
	onNote := m.onNote
	m.mu.Unlock()
	if onNote != nil {
		onNote(n)
	}
}

// inherit takes a predecessor's word that a rank has left.
func (m *Member) inherit(in message) {
	m.mu.Lock()
	s := m.server
	m.mu.Unlock()
	if s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.recordLeft(in.Rank, in.Text)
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
	m.notifyChange()
}

func (m *Member) readCopy(key recordKey) (value []byte, hasCopy bool) {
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
