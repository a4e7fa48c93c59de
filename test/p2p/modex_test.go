package p2p_test

import (
	"context"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/modex"
)

// A mockLauncher is a launcher for jobs whose ranks differ, or whose reads are counted.
type mockLauncher struct {
	job     uint64
	members []*member
	fence   sync.WaitGroup
}

type member struct {
	*mockLauncher
	rank    int
	lag     time.Duration // in leaving the fence
	records map[string][]byte

	mu     sync.Mutex
	reads  map[int]int // by rank
	closes int
}

func newMockLauncher(n int) *mockLauncher {
	b := &mockLauncher{job: rand.Uint64()}
	b.fence.Add(n)
	for rank := range n {
		b.members = append(b.members, &member{mockLauncher: b, rank: rank, records: map[string][]byte{}, reads: map[int]int{}})
	}
	return b
}

// start gives each rank its own options, and calls f, unless it is nil, straight after each Init.
func (b *mockLauncher) start(t *testing.T, options func(rank int) []volley.Option, f func(j *job, rank int) error) *job {
	j := newJob(t, setup{}, len(b.members))
	t.Cleanup(j.close)
	j.together(len(b.members), func(rank int) (err error) {
		j.processes[rank], err = volley.Init(j.ctx, slices.Concat([]volley.Option{noWarnings(t), volley.WithModex(b.members[rank])}, options(rank))...)
		if err != nil || f == nil {
			return err
		}
		return f(j, rank)
	})
	return j
}

// startWith starts one rank for each list of parameters.
func startWith(t *testing.T, settings ...string) *job {
	return newMockLauncher(len(settings)).start(t, func(rank int) []volley.Option { return params(settings[rank]) }, nil)
}

func (j *job) close() {
	for _, p := range j.processes {
		if p != nil {
			assert.NoError(j.t, p.Close())
		}
	}
}

func (m *member) Self() modex.Name { return modex.Name{Job: m.job, Rank: m.rank} }

func (m *member) Size() int { return len(m.members) }

func (m *member) Put(_ context.Context, key string, value []byte) error {
	m.records[key] = append([]byte{}, value...)
	return nil
}

func (m *member) Fence(context.Context) error {
	m.fence.Done()
	m.fence.Wait()
	time.Sleep(m.lag)
	return nil
}

func (m *member) Get(_ context.Context, rank int, key string) ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.reads[rank]++
	if value, found := m.members[rank].records[key]; found {
		return value, nil
	}
	return nil, modex.ErrNoRecord
}

func (m *member) readsOf(rank int) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.reads[rank]
}

func (*member) Abort(_ int, reason string) { panic(reason) }

func (m *member) Close() error {
	m.closes++
	return nil
}

func hostname(t *testing.T) string {
	host, err := os.Hostname()
	require.NoError(t, err)
	return host
}
