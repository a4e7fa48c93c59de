// Package sandbox runs several ranks in one OS process. It gives package volleytest control of a Process without the
// root package exporting anything for that.
package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"math/rand/v2"
	"runtime"
	"sync"

	"github.com/volley/volley/modex"
)

// Modex is the capability of a modex whose ranks share one OS process. The environment describes that process and not
// the rank, so Init ignores it.
type Modex interface {
	// OnKill registers the function that makes the rank fail as a crash would. It returns false if the rank had ended.
	OnKill(kill func() bool)

	// Hostname returns the host that the process claims to be on, or "" for the real one.
	Hostname() string
}

// An Exchange stands in for the launcher of a job whose ranks are all in this process.
type Exchange struct {
	Job     uint64
	onAbort func(rank, code int, reason string)
	kills   []func() bool // by rank
	fenced  chan struct{}

	mu      sync.Mutex
	missing int // ranks that have yet to reach the fence
	records map[recordKey][]byte
	killed  []int
	hearers map[int]func(modex.News)
	left    map[int]modex.Event // Closed or Failed
	telling sync.Mutex          // held for each call of a hearer
	news    chan struct{}       // closed and replaced when killed grows
}

type recordKey struct {
	rank int
	key  string
}

// NewExchange returns the exchange of a new job.
func NewExchange(size int, onAbort func(rank, code int, reason string)) *Exchange {
	return &Exchange{
		Job: rand.Uint64(), onAbort: onAbort, kills: make([]func() bool, size),
		fenced: make(chan struct{}), news: make(chan struct{}), missing: size, records: map[recordKey][]byte{},
		hearers: map[int]func(modex.News){}, left: map[int]modex.Event{},
	}
}

// Member returns one rank's modex. An empty host stands for the real one.
func (e *Exchange) Member(rank int, host string) modex.Modex {
	return &member{Exchange: e, rank: rank, host: host}
}

// Kill makes a rank fail as a crash would, and tells only those who ask. It returns false if the rank had ended.
func (e *Exchange) Kill(rank int) bool {
	if !e.kills[rank]() {
		return false
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.left[rank] = modex.Failed
	return true
}

// Announce tells every rank of a failure, as "volley run --ft" does.
func (e *Exchange) Announce(rank int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.killed = append(e.killed, rank)
	close(e.news)
	e.news = make(chan struct{})
}

type member struct {
	*Exchange
	rank int
	host string
	told int // how many of killed AwaitFailures has returned
}

func (m *member) Self() modex.Name { return modex.Name{Job: m.Job, Rank: m.rank} }

func (m *member) Size() int { return len(m.kills) }

func (m *member) Put(_ context.Context, key string, value []byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.records[recordKey{m.rank, key}] = bytes.Clone(value)
	return nil
}

func (m *member) Fence(ctx context.Context) error {
	m.mu.Lock()
	m.missing--
	if m.missing == 0 {
		close(m.fenced)
	}
	m.mu.Unlock()
	select {
	case <-m.fenced:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (m *member) Get(_ context.Context, rank int, key string) ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	value, found := m.records[recordKey{rank, key}]
	if !found {
		return nil, modex.ErrNoRecord
	}
	return bytes.Clone(value), nil
}

func (m *member) AwaitFailures(ctx context.Context) ([]int, error) {
	for {
		m.mu.Lock()
		ranks, news := m.killed[m.told:], m.news
		m.told = len(m.killed)
		m.mu.Unlock()
		if len(ranks) > 0 {
			return ranks, nil
		}
		select {
		case <-news:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// Abort ends every rank, and the calling goroutine.
func (m *member) Abort(code int, reason string) {
	m.onAbort(m.rank, code, reason)
	for _, kill := range m.kills {
		kill()
	}
	runtime.Goexit()
}

func (m *member) Listen(hear func(modex.News)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.hearers[m.rank] = hear
}

func (m *member) Call(rank int, text string) bool {
	m.mu.Lock()
	hear, news := m.hearers[rank], modex.News{Rank: m.rank, Event: modex.Called, Text: text}
	if event, left := m.left[rank]; left {
		hear, news = m.hearers[m.rank], modex.News{Rank: rank, Event: event}
	}
	m.mu.Unlock()
	m.telling.Lock()
	defer m.telling.Unlock()
	if hear != nil {
		hear(news)
	}
	return true
}

func (m *member) Close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.left[m.rank] = cmp.Or(m.left[m.rank], modex.Closed)
	return nil
}

func (m *member) OnKill(kill func() bool) { m.kills[m.rank] = kill }

func (m *member) Hostname() string { return m.host }
