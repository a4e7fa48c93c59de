package observe_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/volleytest"
)

// A pair is two ranks, of which 0 sends and 1 receives, and the events of both.
type pair struct {
	t        *testing.T
	ctx      context.Context
	from, to *volley.Comm

	mu              sync.Mutex
	sends, receives []string
}

func newPair(t *testing.T) *pair {
	s := &pair{t: t, ctx: testenv.Watchdog(t)}
	begun := time.Now()
	job := volleytest.New(t, 2, monitorOn, volley.WithObserver(func(e volley.Event) {
		assert.WithinRange(t, e.Time, begun, time.Now())
		s.mu.Lock()
		defer s.mu.Unlock()
		log := &s.receives
		if e.Send {
			log = &s.sends
		}
		*log = append(*log, step(e.Kind, e.Request, e.Status.Source, e.Status.Tag, e.Status.Len))
	}))
	s.from, s.to = job.Process(0).World(), job.Process(1).World()
	return s
}

func step(kind volley.EventKind, request uint64, peer, tag, length int) string {
	return fmt.Sprintf("%v #%d peer %d tag %d len %d", kind, request, peer, tag, length)
}

// expect checks what a log has gained.
func (s *pair) expect(log *[]string, want ...string) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	assert.Equal(s.t, want, *log)
	*log = nil
}

func (s *pair) wait(r volley.Request) error {
	_, err := r.Wait(s.ctx)
	return err
}

var lengths = []int{8, 1 << 20}

func TestReceiveBeforeItsMessage(t *testing.T) {
	for _, length := range lengths {
		s := newPair(t)
		receive := s.to.Irecv(volley.AnySource, volley.AnyTag, make([]byte, length+1))
		s.expect(&s.receives, step(volley.Posted, 1, volley.AnySource, volley.AnyTag, length+1))
		require.NoError(t, s.from.Send(s.ctx, 1, 7, make([]byte, length)))
		s.expect(&s.sends, step(volley.Posted, 1, 1, 7, length), step(volley.Completed, 1, 1, 7, length))
		<-receive.Done() // and nobody has collected it
		s.expect(&s.receives, step(volley.Matched, 1, 0, 7, length), step(volley.Completed, 1, 0, 7, length))
	}
}

func TestMessageBeforeItsReceive(t *testing.T) {
	for _, length := range lengths {
		for _, claimed := range []bool{false, true} {
			s := newPair(t)
			send := s.from.Issend(1, 7, make([]byte, length))
			_, err := s.to.Probe(s.ctx, 0, 7)
			require.NoError(t, err)
			s.expect(&s.sends, step(volley.Posted, 1, 1, 7, length))
			s.expect(&s.receives, step(volley.Unexpected, 0, 0, 7, length))
			if claimed {
				_, _, err = s.to.RecvAppend(s.ctx, 0, 7, nil)
			} else {
				_, err = s.to.Recv(s.ctx, 0, 7, make([]byte, length))
			}
			require.NoError(t, err)
			require.NoError(t, s.wait(send))
			s.expect(&s.sends, step(volley.Completed, 1, 1, 7, length))
			s.expect(&s.receives, step(volley.Posted, 1, 0, 7, length), step(volley.Matched, 1, 0, 7, length), step(volley.Completed, 1, 0, 7, length))
		}
	}
}

func TestFailuresComplete(t *testing.T) {
	s := newPair(t)
	brief, cancel := context.WithTimeout(s.ctx, time.Millisecond)
	defer cancel()
	_, err := s.to.Recv(brief, 0, 1, make([]byte, 4))
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	s.expect(&s.receives, step(volley.Posted, 1, 0, 1, 4), step(volley.Completed, 1, 0, 1, 0))

	short := s.to.Irecv(0, 2, make([]byte, 4))
	require.NoError(t, s.from.Send(s.ctx, 1, 2, make([]byte, 9)))
	assert.ErrorIs(t, s.wait(short), volley.ErrTruncated)
	s.expect(&s.receives, step(volley.Posted, 2, 0, 2, 4), step(volley.Matched, 2, 0, 2, 9), step(volley.Completed, 2, 0, 2, 9))

	s.expect(&s.sends, step(volley.Posted, 1, 1, 2, 9), step(volley.Completed, 1, 1, 2, 9))
	unwanted := s.from.Issend(1, 3, make([]byte, 5))
	unwanted.Cancel()
	assert.ErrorIs(t, s.wait(unwanted), volley.ErrCanceled)
	s.expect(&s.sends, step(volley.Posted, 2, 1, 3, 5), step(volley.Completed, 2, 1, 3, 0))
}

func TestDiscardsAndCollectivesHaveNoEvents(t *testing.T) {
	s := newPair(t)
	var other sync.WaitGroup
	other.Go(func() { assert.NoError(t, s.from.Barrier(s.ctx)) })
	require.NoError(t, s.to.Barrier(s.ctx))
	other.Wait()
	s.expect(&s.sends)
	s.expect(&s.receives)

	send := s.from.Issend(1, 7, make([]byte, 1<<20))
	_, err := s.to.Probe(s.ctx, 0, 7)
	require.NoError(t, err)
	m, err := s.to.Mprobe(s.ctx, 0, 7)
	require.NoError(t, err)
	m.Discard()
	require.NoError(t, s.wait(send))
	s.expect(&s.receives, step(volley.Unexpected, 0, 0, 7, 1<<20))
}
