package rendezvous

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/oob/inet"
	"github.com/volley/volley/internal/pmi"
)

// AbortFunc hears that some other rank has aborted the job.
type AbortFunc func(rank, status int, reason string)

// A Member is one rank's part in a job. It is safe for concurrent use.
type Member struct {
	config      Config
	job         uint64
	distributed bool
	onAbort     AbortFunc
	tasks       sync.WaitGroup
	close       func() error

	ctx  context.Context // ends, with the reason, when no server will answer any more
	stop context.CancelCauseFunc

	formed     context.Context // ends when every rank has reached the fence
	markFormed context.CancelFunc
	aborted    sync.Once

	mu             sync.Mutex
	current        *link
	links          map[*link]struct{} // those open: current, and any to a server that is retiring
	changed        chan struct{}      // closed when current or copied changes
	onNote         func(pmi.Note)     // or nil
	failureTimeout time.Duration
	ports          inet.PortRange
	fence          []byte // this rank's records and its fence, which a new link repeats until the job has formed
	lastID         uint64
	waiting        map[uint64]chan<- []byte
	server         *server // or nil
	predecessor    *link   // over which the records came, or nil
	gone           map[int]bool
	copied         map[recordKey][]byte // every record, or nil

	wantsCopy bool
}

// Join returns once rank 0 has admitted this rank.
func Join(ctx context.Context, c Config, onAbort AbortFunc) (*Member, error) {
	m := &Member{
		config: c, onAbort: onAbort,
		failureTimeout: defaultFailureTimeout, links: map[*link]struct{}{},
		changed: make(chan struct{}), waiting: map[uint64]chan<- []byte{}, gone: map[int]bool{},
	}
	m.ctx, m.stop = context.WithCancelCause(context.Background())
	m.formed, m.markFormed = context.WithCancel(context.Background())
	m.close = sync.OnceValue(m.leave)
	if err := m.enter(ctx); err != nil {
		_ = m.Close() // err is the cause
		return nil, err
	}
	return m, nil
}

func (m *Member) enter(ctx context.Context) (err error) {
	address := m.config.Address
	if m.config.Rank == 0 {
		var distributed bool
		address, distributed = m.config.listenAddress()
		m.server, err = m.config.listenUntilFree(ctx, address, distributed)
		if err != nil {
			return fmt.Errorf("rank 0 must listen at %s: %w", envAddress, err)
		}
	}
	l, reply, err := m.config.dialUntilAdmitted(ctx, address)
	if err != nil {
		return err
	}
	m.job, m.distributed = reply.Job, reply.Distributed
	m.attach(l, 0)
	return nil
}

// Job returns the job's number, which rank 0 drew at random.
func (m *Member) Job() uint64 { return m.job }

// Distributed reports whether ranks on other hosts could have joined.
func (m *Member) Distributed() bool { return m.distributed }

// KeepCopy has the Fence bring every record, so that Get outlives the server.
func (m *Member) KeepCopy() { m.wantsCopy = true }

// defaultFailureTimeout is that of the parameter failure_timeout.
const defaultFailureTimeout = 10 * time.Second

// SetFailureTimeout gives the length of the outages to ride out.
func (m *Member) SetFailureTimeout(timeout time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.failureTimeout = timeout
}

// SetPorts confines the listener that this rank opens if it takes over the records.
func (m *Member) SetPorts(ports inet.PortRange) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ports = ports
}

// patience bounds a wait for a rank that is out of reach.
func (m *Member) patience() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	return max(pmi.LongestSilence(m.failureTimeout), 3*stepTimeout)
}

// Listen sets the handler for the notes of the server's [pmi.Relay]. During a handover two may come at once.
func (m *Member) Listen(handleNote func(pmi.Note)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.onNote = handleNote
	m.current.send(noteMessage(pmi.Note{Verb: pmi.VerbListen}))
}

// Post sends that relay a note, and does not wait.
func (m *Member) Post(n pmi.Note) {
	l, _ := m.link()
	l.send(noteMessage(n))
}

// Lost returns a channel that is closed when no server will answer any more.
func (m *Member) Lost() <-chan struct{} { return m.ctx.Done() }

// PeerGone says that a rank has closed or failed, so Close need not wait for it.
func (m *Member) PeerGone(rank int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.gone[rank] = true
}

// Fence publishes this rank's records, and returns once every rank has.
func (m *Member) Fence(ctx context.Context, records map[string][]byte) error {
	if len(records) > recordsPerRank {
		return fmt.Errorf("%d records, and the limit is %d", len(records), recordsPerRank)
	}
	var lines []byte
	for key, value := range records {
		lines = message{Kind: record, Key: key, Value: append([]byte{}, value...)}.appendLine(lines)
	}
	m.mu.Lock()
	m.fence = message{Kind: fence, Copy: m.wantsCopy}.appendLine(lines)
	m.current.write(m.fence)
	m.mu.Unlock()
	ctx, cancel := m.bound(ctx)
	defer cancel()
	select {
	case <-m.formed.Done():
	case <-m.ctx.Done():
	case <-ctx.Done():
	}
	if m.formed.Err() != nil {
		return nil
	}
	return cmp.Or(context.Cause(m.ctx), context.Cause(ctx))
}

// bound limits a wait for the server. A running server reaches its own timeout first, and gives a better error.
func (m *Member) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, m.config.Timeout+m.patience(), errSilent)
}

var errSilent = errors.New("the rank that keeps the job's records does not answer")

// Get reads a record, after the Fence.
func (m *Member) Get(ctx context.Context, rank int, key string) (value []byte, found bool, err error) {
	value, err = m.fetch(ctx, recordKey{rank, key})
	return value, value != nil, err
}

func (m *Member) fetch(ctx context.Context, key recordKey) (value []byte, err error) {
	answers := make(chan []byte, 1)
	id := m.expect(answers)
	defer m.forget(id)
	ctx, cancel := m.bound(ctx)
	defer cancel()
	for {
		lost := context.Cause(m.ctx) // a copy comes before the loss
		l, changed := m.link()
		if value, ok := m.readCopy(key); ok {
			return value, nil
		}
		if lost != nil {
			return nil, lost
		}
		l.send(message{Kind: get, ID: id, Rank: key.rank, Key: key.key})
		select {
		case value := <-answers:
			return value, nil
		case <-changed:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-m.ctx.Done():
		}
	}
}

// Abort has every other rank's AbortFunc called, and waits a while for the server to confirm it.
func (m *Member) Abort(status int, reason string) {
	deadline := time.After(stepTimeout)
	for {
		l, changed := m.link()
		l.send(message{Kind: abort, Rank: m.config.Rank, Status: status, Text: fmt.Sprintf("%.1000s", reason)})
		select {
		case <-changed:
		case <-m.ctx.Done():
			return
		case <-deadline:
			return
		}
	}
}

// Close leaves the job, and fails the calls that still wait.
func (m *Member) Close() error { return m.close() }

func (m *Member) leave() (err error) {
	m.mu.Lock()
	m.stop(core.ErrClosed)
	server, predecessor, gone := m.server, m.predecessor, maps.Clone(m.gone)
	links := slices.Collect(maps.Keys(m.links))
	m.mu.Unlock()
	deadline := time.Now().Add(m.patience())
	if predecessor != nil {
		await(predecessor.ended, time.Now().Add(2*stepTimeout))
	}
	for _, l := range links {
		l.sayClosing()
	}
	if server != nil {
		err = server.retire(m.config.Rank, gone, deadline)
		if m.wantsCopy { // then every rank has the records anyway
			err = nil
		}
	}
	m.tasks.Wait()
	return err
}
