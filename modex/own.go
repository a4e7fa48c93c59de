package modex

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/volley/volley/internal/pmi"
)

// ownModex is the modex under volley's launcher.
type ownModex struct {
	*pmiModex
	*noteRelay
	launcher *pmi.Client
}

// Launcher returns the connection, for what only volley's launcher serves.
func (m ownModex) Launcher() *pmi.Client { return m.launcher }

// extend wraps m in the type that offers the extra features of its launcher, if that has any.
func (m *pmiModex) extend() (Modex, error) {
	client, isVersion1 := m.client.(*pmi.Client)
	if isVersion1 && strings.HasPrefix(client.Store(), pmi.ParentStore) {
		parent := &parentClient{Client: client, relay: newNoteRelay(client.Post, client.Lost())}
		m.stopWatch() // the parent decides whether the job outlives it
		m.client = parent
		return childModex{m, parent.relay}, client.Listen(parent.handleNote)
	}
	if !isVersion1 || !strings.HasPrefix(client.Store(), pmi.OwnStore) {
		return m, nil
	}
	m.exitPipe, _ = client.SendExitPipe() // the job runs as well without one
	own := ownModex{m, newNoteRelay(client.Post, client.Lost()), client}
	if !strings.HasPrefix(client.Store(), pmi.TolerantStore) {
		return own, client.Listen(own.handleNote)
	}
	tolerant := &tolerantModex{ownModex: own, known: map[int]bool{}, news: make(chan struct{}, 1)}
	return tolerant, errors.Join(client.Listen(tolerant.handleNote), client.Tell(pmi.Note{Verb: pmi.VerbAlive}))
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

var errLauncherLost = errors.New("the connection to the launcher has ended")

func (m *tolerantModex) handleNote(note pmi.Note) {
	m.noteRelay.handleNote(note)
	if note.Verb == pmi.VerbPing {
		m.launcher.Post(pmi.Note{Verb: pmi.VerbAlive})
	}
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

// SetFailureTimeout keeps the launcher from judging this rank by a shorter one.
func (m *tolerantModex) SetFailureTimeout(timeout time.Duration) {
	_ = m.launcher.Tell(pmi.Note{Verb: pmi.VerbAlive, Words: []string{timeout.String()}}) // if this fails, so will the Fence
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
			return nil, errLauncherLost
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

func (m *tolerantModex) Confirm(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	confirmed := make(chan struct{})
	go func() { // the write waits if the daemon is stopped, and Lost tells if it fails
		_, _ = m.launcher.OpenTopic(pmi.VerbConfirm, nil, func(pmi.Note) (more bool) {
			close(confirmed)
			return false
		})
	}()
	select {
	case <-confirmed:
		return nil
	case <-m.launcher.Lost():
		return errLauncherLost
	case <-ctx.Done():
		return ctx.Err()
	}
}
