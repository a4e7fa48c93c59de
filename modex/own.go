package modex

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"

	"github.com/volley/volley/internal/pmi"
)

// ownModex is the modex under volley's launcher.
type ownModex struct {
	*pmiModex
	launcher *pmi.Client
}

// Launcher returns the connection, for what only volley's launcher serves.
func (m ownModex) Launcher() *pmi.Client { return m.launcher }

// extend wraps m in the type that offers the extra features of its launcher, if that has any.
func (m *pmiModex) extend() (Modex, error) {
	client, isVersion1 := m.client.(*pmi.Client)
	if isVersion1 && strings.HasPrefix(client.Store(), pmi.ParentStore) {
		parent := &parentClient{Client: client}
		m.stopWatch() // the parent decides whether the job outlives it
		m.client = parent
		return m, client.Listen(parent.handleNote)
	}
	if !isVersion1 || !strings.HasPrefix(client.Store(), pmi.OwnStore) {
		return m, nil
	}
	m.exitPipe, _ = client.SendExitPipe() // the job runs as well without one
	own := ownModex{m, client}
	if !strings.HasPrefix(client.Store(), pmi.TolerantStore) {
		return own, nil
	}
	tolerant := &tolerantModex{ownModex: own, known: map[int]bool{}, news: make(chan struct{}, 1)}
	return tolerant, client.Listen(tolerant.handleNote)
}

// tolerantModex is the modex under "volley run --ft". A plain "volley run" announces no deaths, so its
// modex is no Enforcer.
type tolerantModex struct {
	ownModex
	news chan struct{}

	mu    sync.Mutex
	known map[int]bool
	fresh []int
}

func (m *tolerantModex) handleNote(note pmi.Note) {
	if note.Verb != pmi.VerbFailed {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, word := range note.Words {
		if rank, err := strconv.Atoi(word); err == nil && !m.known[rank] {
			m.known[rank], m.fresh = true, append(m.fresh, rank)
		}
	}
	select {
	case m.news <- struct{}{}:
	default:
	}
}

func (m *tolerantModex) AwaitFailures(ctx context.Context) (ranks []int, err error) {
	for {
		m.mu.Lock()
		ranks, m.fresh = m.fresh, nil
		m.mu.Unlock()
		if ranks != nil {
			return ranks, nil
		}
		select {
		case <-m.news:
		case <-m.launcher.Lost():
			return nil, errors.New("the connection to the launcher has ended")
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (m *tolerantModex) ReportFailure(ctx context.Context, failed Name, reason string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	words := []string{strconv.FormatUint(failed.Job, 10), strconv.Itoa(failed.Rank), reason}
	return m.launcher.Tell(pmi.Note{Verb: pmi.VerbAccuse, Words: words})
}
