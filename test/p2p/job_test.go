package p2p_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/volleytest"
)

// A job fails its test on a warning, or if its ranks did not use the intended transport.
type job struct {
	t         *testing.T
	ctx       context.Context
	cancel    context.CancelFunc
	setup     setup
	processes []*volley.Process
	kill      func(rank int)
	neverMet  bool // the test expects no contact
}

func newJob(t *testing.T, s setup, n int) *job {
	j := &job{t: t, setup: s, processes: make([]*volley.Process, n)}
	j.ctx, j.cancel = context.WithCancel(testenv.Watchdog(t))
	return j
}

func (s setup) start(t *testing.T, n int, opts ...volley.Option) *job {
	j := newJob(t, s, n)
	ranks := volleytest.New(t, n, append(append(s.options(), noWarnings(t)), opts...)...)
	for rank := range n {
		j.processes[rank] = ranks.Process(rank)
	}
	j.kill = ranks.Kill
	t.Cleanup(j.checkTransports)
	return j
}

func (s setup) pair(t *testing.T) (a, b end) {
	if s.transport == "self" {
		return s.start(t, 1).ends(0, 0)
	}
	return s.start(t, 2).ends(0, 1)
}

func (j *job) checkTransports() {
	met := false
	for from := range j.processes {
		for to := range j.processes {
			if used := j.transports(from, to); len(used) > 0 && (from != to || len(j.processes) == 1) {
				met = assert.Equal(j.t, []string{j.setup.transport}, used, "from rank %d to rank %d", from, to)
			}
		}
	}
	assert.True(j.t, met || j.neverMet, "%s was never used", j.setup.transport)
}

func (j *job) transports(from, to int) []string {
	peer, err := j.processes[from].World().Peer(to)
	require.NoError(j.t, err)
	return peer.Transports
}

type failingWriter struct{ t *testing.T }

func (w failingWriter) Write(line []byte) (int, error) {
	w.t.Errorf("logged: %s", line)
	return len(line), nil
}

func noWarnings(t *testing.T) volley.Option {
	return volley.WithLogger(slog.New(slog.NewTextHandler(failingWriter{t}, nil)))
}

// together runs n goroutines to their end. The first error ends the job's context.
func (j *job) together(n int, f func(i int) error) {
	j.t.Helper()
	require.NoError(j.t, testenv.AllOrNone(n, j.cancel, f))
}

func (j *job) all(fs ...func() error) {
	j.t.Helper()
	j.together(len(fs), func(i int) error { return fs[i]() })
}

// briefly returns a context for a wait that is meant to be cut short.
func (j *job) briefly() context.Context {
	ctx, cancel := context.WithTimeout(j.ctx, 3*time.Millisecond)
	j.t.Cleanup(cancel)
	return ctx
}

// endings are the ways in which a context cuts a call short, by their errors.
func (j *job) endings() map[error]func() context.Context {
	return map[error]func() context.Context{context.Canceled: testenv.Ended, context.DeadlineExceeded: j.briefly}
}

// wait collects a request that must succeed.
func (j *job) wait(r volley.Request) volley.Status {
	j.t.Helper()
	status, err := r.Wait(j.ctx)
	require.NoError(j.t, err)
	return status
}

func (j *job) fails(r volley.Request, cause error) {
	j.t.Helper()
	_, err := r.Wait(j.ctx)
	require.ErrorIs(j.t, err, cause)
	require.NotErrorIs(j.t, err, volley.ErrPending)
}

func (j *job) stillPending(r volley.Request) {
	j.t.Helper()
	_, err := r.Wait(j.briefly())
	require.ErrorIs(j.t, err, volley.ErrPending)
}

// An end is one rank's view of its traffic with another.
type end struct {
	*volley.Comm
	*job
	process *volley.Process
	peer    int
}

func (j *job) end(rank, peer int) end {
	return end{j.processes[rank].World(), j, j.processes[rank], peer}
}

func (j *job) ends(x, y int) (a, b end) { return j.end(x, y), j.end(y, x) }

// payload returns message number n, which nobody may write to.
var payload = testenv.Noise

func verify(got []byte, status, want volley.Status, n int) error {
	if status != want {
		return fmt.Errorf("message %d has the status %+v, not %+v", n, status, want)
	}
	if size := min(len(got), want.Len); !bytes.Equal(got[:size], payload(n, size)) {
		return fmt.Errorf("message %d (%+v) has the wrong bytes", n, status)
	}
	return nil
}

func (e end) isend(tag, n, size int) volley.Request { return e.Isend(e.peer, tag, payload(n, size)) }

func (e end) send(tag, n, size int) error { return e.Send(e.ctx, e.peer, tag, payload(n, size)) }

func (e end) recv(tag, n, size int) error {
	buf := make([]byte, size)
	status, err := e.Recv(e.ctx, e.peer, tag, buf)
	if err != nil {
		return fmt.Errorf("message %d: %w", n, err)
	}
	return verify(buf, status, volley.Status{Source: e.peer, Tag: tag, Len: size}, n)
}

// expect receives the next message from the peer, which must be the one described.
func (e end) expect(tag, n, size int) {
	e.t.Helper()
	require.NoError(e.t, e.recv(tag, n, size))
}

// checkReceived checks what a receive from the peer left in buf.
func (e end) checkReceived(buf []byte, status volley.Status, tag, n, size int) {
	e.t.Helper()
	require.NoError(e.t, verify(buf, status, volley.Status{Source: e.peer, Tag: tag, Len: size}, n))
}

const flushTag = volley.MaxTag - 1

// flush returns once b has seen all the sends that a has started.
func flush(a, b end) {
	a.t.Helper()
	r := a.isend(flushTag, 0, 1)
	b.expect(flushTag, 0, 1)
	a.wait(r)
}

// nothingSent checks that b has no message from a, and none on its way.
func nothingSent(a, b end) {
	a.t.Helper()
	flush(a, b)
	status, found, err := b.Iprobe(b.peer, volley.AnyTag)
	require.NoError(a.t, err)
	require.False(a.t, found, "%+v", status)
}

// checkOpError checks an operation's error in full.
func checkOpError(t *testing.T, err, cause error, rank, tag int) {
	t.Helper()
	require.ErrorIs(t, err, cause)
	var opErr *volley.OpError
	require.ErrorAs(t, err, &opErr)
	assert.NotEmpty(t, opErr.Op, "%v", err)
	assert.Equal(t, [2]int{rank, tag}, [2]int{opErr.Rank, opErr.Tag}, "%v", err)
	if rank >= 0 {
		assert.Equal(t, hostname(t), opErr.Host, "%v", err)
	}
}
