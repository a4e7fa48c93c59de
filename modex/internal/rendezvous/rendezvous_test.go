package rendezvous

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/pmi"
	"github.com/volley/volley/internal/testing/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A job is some ranks in this process, on a loopback port of their own.
type job struct {
	t      *testing.T
	ctx    context.Context
	config Config
	aborts chan string
}

func newJob(t *testing.T, size int) *job {
	config := Config{Size: size, Address: testenv.ReserveAddress(t), Secret: []byte(t.Name()), Timeout: testenv.Patience}
	return &job{t, testenv.Watchdog(t), config, make(chan string, min(size, 64))}
}

func (j *job) try(rank int, adjust ...func(*Config)) (*Member, error) {
	c := j.config
	c.Rank = rank
	for _, f := range adjust {
		f(&c)
	}
	m, err := Join(j.ctx, c, func(from, status int, reason string) { j.aborts <- fmt.Sprint(from, " ", status, " ", reason) })
	if err == nil {
		j.t.Cleanup(func() { assert.NoError(j.t, m.Close()) })
	}
	return m, err
}

func (j *job) join(rank int) *Member {
	m, err := j.try(rank)
	require.NoError(j.t, err)
	return m
}

// requireRefusal has a rank try until its timeout, which is made longer if the machine is too slow for one attempt.
func (j *job) requireRefusal(want string, rank int, adjust ...func(*Config)) {
	for timeout := 50 * time.Millisecond; ; timeout *= 4 {
		_, err := j.try(rank, append(adjust, func(c *Config) { c.Timeout = timeout })...)
		require.ErrorContains(j.t, err, fmt.Sprintf("within %v (VOLLEY_RENDEZVOUS_TIMEOUT)", timeout))
		if !strings.Contains(err.Error(), "did not answer") {
			require.ErrorContains(j.t, err, want)
			return
		}
	}
}

func (m *Member) serves() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.server != nil
}

func valueOf(rank int) []byte { return fmt.Append(nil, "record of ", rank) }

func (j *job) fence(m *Member) error {
	return m.Fence(j.ctx, map[string][]byte{"key": valueOf(m.config.Rank)})
}

// form starts the ranks that are not among those joined, all at once.
func (j *job) form(joined ...*Member) []*Member {
	members := make([]*Member, j.config.Size)
	copy(members, joined)
	var ranks sync.WaitGroup
	for rank := range members {
		ranks.Go(func() {
			var err error
			if members[rank] == nil {
				members[rank], err = j.try(rank)
			}
			if assert.NoError(j.t, err) {
				assert.NoError(j.t, j.fence(members[rank]))
			}
		})
	}
	ranks.Wait()
	require.False(j.t, j.t.Failed())
	return members
}

func (j *job) reads(m *Member, rank int) {
	value, _, err := m.Get(j.ctx, rank, "key")
	if assert.NoError(j.t, err) {
		assert.Equal(j.t, valueOf(rank), value)
	}
}

func TestRecordsSurviveAnyOrderOfClosing(t *testing.T) {
	const size = 12
	random := rand.New(rand.NewPCG(1, 2))
	for range 20 {
		j := newJob(t, size)
		var ranks sync.WaitGroup
		for _, m := range j.form() {
			reads := random.IntN(4) * random.IntN(20)
			ranks.Go(func() {
				for i := range reads {
					j.reads(m, i%size)
				}
				assert.NoError(t, m.Close())
			})
		}
		ranks.Wait()
	}
}

func TestEachRankInTurnKeepsTheRecords(t *testing.T) {
	j := newJob(t, 5)
	members := j.form()
	for _, rank := range []int{0, 4, 3, 2} {
		require.True(t, members[rank].serves())
		require.NoError(t, members[rank].Close())
		j.reads(members[1], rank)
		_, _, err := members[rank].Get(j.ctx, 0, "key")
		require.ErrorIs(t, err, core.ErrClosed)
	}
}

func TestOnlyTheServerHoldsRecords(t *testing.T) {
	members := newJob(t, 3).form()
	assert.False(t, members[1].serves())
	assert.Equal(t, valueOf(1), members[0].server.lookUp(recordKey{1, "key"}))
}

func TestAbortDuringAHandoverReachesAll(t *testing.T) {
	const size = 6
	for round := range 30 {
		j := newJob(t, size)
		members, aborter := j.form(), 1+round%(size-1)
		closed := make(chan error)
		go func() { closed <- members[0].Close() }()
		for range round / 2 {
			j.reads(members[aborter], 0)
		}
		members[aborter].Abort(7, "why")
		for range size - 2 {
			assert.Equal(t, fmt.Sprint(aborter, " 7 why"), <-j.aborts)
		}
		require.NoError(t, <-closed)
		for _, m := range members[1:] {
			<-m.ctx.Done()
		}
	}
}

func TestAbortReachesARankThatComesLater(t *testing.T) {
	j := newJob(t, 2)
	j.join(0).Abort(3, strings.Repeat("\x00", 1<<20))
	j.join(1)
	assert.Equal(t, "0 3 "+strings.Repeat("\x00", 1000), <-j.aborts)
}

func TestRanksThatNeverComeAreNamed(t *testing.T) {
	j := newJob(t, 1<<30)
	first, second := j.join(0), j.join(2)
	first.server.overdue.Reset(0)
	<-first.ctx.Done() // before any fence changes who is missing
	for _, m := range []*Member{first, second} {
		require.ErrorContains(t, j.fence(m), "of 1073741824 ranks did not arrive within 1m0s (VOLLEY_RENDEZVOUS_TIMEOUT): 0, 1, 2, 3,")
	}
	j.requireRefusal("did not arrive", 1)
}

func TestRankZeroNeverComes(t *testing.T) {
	j := newJob(t, 2)
	_, err := j.try(1, func(c *Config) { c.Timeout = 50 * time.Millisecond })
	require.ErrorContains(t, err, "rank 0 did not answer within 50ms")

	var cancel context.CancelFunc
	j.ctx, cancel = context.WithTimeout(j.ctx, 20*time.Millisecond)
	defer cancel()
	_, err = j.try(1)
	require.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestRankLeavesBeforeTheFence(t *testing.T) {
	for leaver := range 2 {
		j := newJob(t, 3)
		members := []*Member{j.join(0), j.join(1), j.join(2)}
		require.NoError(t, members[leaver].Close())
		require.ErrorContains(t, j.fence(members[2]), fmt.Sprintf("rank %d left before the job had formed", leaver))
	}
}

func TestRefusedProcessesAreToldWhyAndCostNothing(t *testing.T) {
	j := newJob(t, 3)
	first, second := j.join(0), j.join(1)
	for want, adjust := range map[string]func(*Config){
		"different secrets":                       func(c *Config) { c.Secret = []byte("another") },
		"VOLLEY_SIZE is 4 here, and 3 at rank 0":  func(c *Config) { c.Size = 4 },
		"another process has taken rank 1":        func(c *Config) { c.Rank = 1 },
		"rank 0 must listen at VOLLEY_RENDEZVOUS": func(c *Config) { c.Rank = 0 },
	} {
		j.requireRefusal(want, 2, adjust)
	}
	for i := range 200 {
		stranger, err := net.Dial("tcp", j.config.Address)
		require.NoError(t, err)
		defer stranger.Close()
		switch i % 8 {
		case 0:
			stranger.Close()
		case 1:
			_, err = io.WriteString(stranger, `{"Kind":"abort"}`+"\n")
			require.NoError(t, err)
		}
	}
	members := j.form(first, second)
	require.NoError(t, members[2].Close())
	j.requireRefusal("restart them all", 2)
	j.reads(second, 2)
	assert.Empty(t, j.aborts)
}

func (s *server) client(rank int) *client {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.clients[rank]
}

// expire makes the nth wait of a server's handover time out at once.
func expire(t *testing.T, s *server, nth int) {
	waits := 0
	s.after = func(d time.Duration) <-chan time.Time {
		assert.Equal(t, stepTimeout, d)
		waits++
		if waits == nth {
			return time.After(0)
		}
		return time.After(testenv.Patience)
	}
}

func TestStoppedSuccessorIsPassedOver(t *testing.T) {
	j := newJob(t, 3)
	members := j.form()
	expire(t, members[0].server, 1) // the wait for rank 2 to accept
	members[2].mu.Lock()            // its reader waits for this before it answers
	closed := make(chan error)
	_, moved := members[1].link()
	go func() { closed <- members[0].Close() }()
	<-moved
	members[2].mu.Unlock()
	require.NoError(t, <-closed)
	j.reads(members[2], 0)
	require.NoError(t, members[1].Close())
	j.reads(members[2], 1)
}

func TestRankThatSleepsThroughEveryHandoverHasTheRecords(t *testing.T) {
	j := newJob(t, 3)
	members := j.form()
	sleeper := members[1]
	expire(t, members[0].server, 2) // the wait for the sleeper to follow
	sleeper.mu.Lock()               // its reader waits for this at the next answer
	members[0].server.client(1).send(message{Kind: answer})
	assert.NoError(t, members[0].Close())
	assert.NoError(t, members[2].Close())
	sleeper.mu.Unlock()
	j.reads(sleeper, 0)
	<-sleeper.ctx.Done()
	j.reads(sleeper, 2)
}

// inClear is a session without TLS.
type inClear struct{ io.Reader }

func (inClear) Seal(dst, plain []byte) ([]byte, error) { return append(dst, plain...), nil }

// FuzzServer has an admitted rank send anything. It can publish only as itself, and cannot form the
// job alone.
func FuzzServer(f *testing.F) {
	f.Add(`{"Kind":"hello","Size":2}` + "\n" + `{"Kind":"attached"}` + "\n" + `{"Kind":"note","Text":"0,listen"}` + "\n" +
		`{"Kind":"note","Text":"0,call,1,x"}` + "\n" + `{"Kind":"record","Rank":0,"Key":"k","Value":"AA=="}` + "\n" +
		`{"Kind":"fence"}` + "\n" + `{"Kind":"get","Rank":-1}` + "\n" + `{"Kind":"accepted"}` + "\n" + `{"Kind":"fence"}`)
	f.Add(strings.Repeat("[", 2*maxLine))
	f.Fuzz(func(t *testing.T, stream string) {
		k := &server{size: 2, missing: 2, clients: map[int]*client{}, records: map[recordKey][]byte{}}
		k.relay = pmi.NewRelay(k.tell)
		ours, theirs := net.Pipe()
		go func() { _, _ = io.Copy(io.Discard, theirs) }()
		k.serve(newLink(ours, inClear{strings.NewReader(stream)}), 1)
		require.Positive(t, k.missing)
		for key := range k.records {
			require.Equal(t, 1, key.rank)
		}
	})
}

func TestACopyOutlivesTheServer(t *testing.T) {
	j := newJob(t, 3)
	first, copier := j.join(0), j.join(1)
	copier.KeepCopy()
	asker := j.form(first, copier)[2]
	first.server.close()
	<-copier.ctx.Done()
	for rank := range 3 {
		j.reads(copier, rank)
	}
	_, found, err := copier.Get(j.ctx, 2, "absent")
	assert.NoError(t, err)
	assert.False(t, found)
	_, _, err = asker.Get(j.ctx, 1, "key")
	assert.ErrorContains(t, err, "lost rank 0")
}

func TestARankThatIsGoneIsNoSuccessor(t *testing.T) {
	members := newJob(t, 3).form()
	members[0].PeerGone(2)
	require.NoError(t, members[0].Close())
	for rank, inherits := range map[int]bool{1: true, 2: false} {
		assert.Equal(t, inherits, members[rank].serves(), "rank %d", rank)
	}
}
