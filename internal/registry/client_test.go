package registry

import (
	"context"
	"encoding/base64"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/notice"
	"github.com/volley/volley/internal/oob/inet"
	"github.com/volley/volley/internal/secure"
	"github.com/volley/volley/internal/testing/testenv"
)

type endsWhenAwaited struct {
	context.Context
	cancel func()
}

func (c endsWhenAwaited) Done() <-chan struct{} {
	c.cancel()
	return c.Context.Done()
}

func TestCallsThatAreGivenUp(t *testing.T) {
	ctx := testenv.Watchdog(t)
	top := NewStore()
	near, far := net.Pipe()
	hub := newRemoteHub("the test's", func(context.Context) (io.ReadWriteCloser, error) { return near, nil })
	c := hub.NewClient()
	giveUp := func(m Message) error {
		brief, cancel := context.WithCancel(ctx)
		defer cancel()
		_, err := c.call(endsWhenAwaited{brief, cancel}, m)
		return err
	}
	// Nothing serves the connection yet.
	require.ErrorIs(t, giveUp(Message{Kind: Add, Key: "n", Number: 5}), core.ErrPending)
	require.NotErrorIs(t, giveUp(Message{Kind: lookup, Key: "name"}), core.ErrPending)
	require.ErrorIs(t, giveUp(Message{Kind: await, Key: "n", Number: 9}), context.Canceled)
	go top.Serve(far)

	n, err := c.Arith(ctx, "n", Add, 1)
	require.NoError(t, err)
	assert.EqualValues(t, 6, n)
	s := top.up.(*store)
	s.mu.Lock()
	assert.Empty(t, s.queues)
	s.mu.Unlock()
	require.NoError(t, c.Close(testenv.Closing(testenv.Patience), core.Name{}))
	requireNoTrace(t, s)
	require.NoError(t, hub.Close())
	assert.Empty(t, c.calls)
}

// newJob returns members whose notices arrive at once, unless cut says otherwise.
func newJob(t *testing.T, size int, cut func(from, to int) bool, environ map[string]string) []*Service {
	services, _ := newJobWithDispatchers(t, size, cut, environ)
	return services
}

func newJobWithDispatchers(t *testing.T, size int, cut func(from, to int) bool, environ map[string]string) ([]*Service, []*notice.Dispatcher) {
	dispatchers, services := make([]*notice.Dispatcher, size), make([]*Service, size)
	for rank := range size {
		dispatchers[rank] = notice.NewDispatcher(func(to core.Name, n []byte) {
			if !cut(rank, to.Rank) {
				assert.NoError(t, dispatchers[to.Rank].Noticed(core.Name{Rank: rank}, n))
			}
		})
		var err error
		services[rank], err = Start(Config{
			Network: Network{Timeout: testenv.Patience, Logger: slog.Default()},
			Channel: dispatchers[rank].Channel(1, core.Range(core.Name{}, size)), Rank: rank,
			Tunnels: func(_ context.Context, _ core.Name, role secure.Role) (*secure.Tunnel, error) {
				return new(secure.Key).Tunnel(role, []byte("the job's secret")), nil
			},
			Getenv: func(name string) string { return environ[name] },
		})
		require.NoError(t, err)
		t.Cleanup(services[rank].Release)
	}
	return services, dispatchers
}

func whole(int, int) bool { return false }

func TestAnUnusedRegistrySendsNothing(t *testing.T) {
	ranks := newJob(t, 3, func(from, to int) bool {
		t.Errorf("rank %d sent to rank %d", from, to)
		return true
	}, nil)
	for _, s := range ranks {
		require.NoError(t, s.Close(testenv.Closing(testenv.Patience)))
	}
}

func TestAChangeWhoseAnswerDiedIsNotRepeated(t *testing.T) {
	ctx := testenv.Watchdog(t)
	unanswered := make(chan struct{}, 2)
	var cut atomic.Bool
	ranks := newJob(t, 3, func(from, to int) bool {
		lost := from == 0 && to == 2 && cut.Load()
		if lost {
			unanswered <- struct{}{}
		}
		return lost
	}, nil)
	require.NoError(t, ranks[2].Await(ctx, "n", 0))
	cut.Store(true)
	failure := make(chan error)
	go func() {
		_, err := ranks[2].Arith(ctx, "n", Add, 1)
		failure <- err
	}()
	<-unanswered
	require.NoError(t, ranks[0].Close(testenv.Closing(testenv.Patience)))
	ranks[2].Changed(core.Name{}, core.Failed)
	require.ErrorIs(t, <-failure, core.ErrProcFailed)
	n, err := ranks[2].Arith(ctx, "n", Add, 0)
	require.NoError(t, err)
	assert.EqualValues(t, 1, n)
}

func TestASilentSuccessorDoesNotHoldClose(t *testing.T) {
	holder := newJob(t, 2, func(_, to int) bool { return to == 1 }, nil)[0]
	require.NoError(t, holder.Publish(testenv.Watchdog(t), "name", ""))
	require.ErrorContains(t, holder.Close(testenv.Closing(time.Millisecond)), "rank 1 has not taken over")
}

func TestDescendantsShareTheRegistry(t *testing.T) {
	ctx := testenv.Watchdog(t)
	spawn := func(parent *Service) *Service {
		environ, err := parent.Environ(false)
		require.NoError(t, err)
		name, value, _ := strings.Cut(environ[0], "=")
		return newJob(t, 1, whole, map[string]string{name: value})[0]
	}
	parents := newJob(t, 2, whole, nil)
	child := spawn(parents[1])
	assert.False(t, child.uri.leavesHost())
	grandchild := spawn(child)
	require.NoError(t, child.Publish(ctx, "child", ""))
	require.NoError(t, grandchild.Publish(ctx, "grandchild", "here"))
	require.NoError(t, parents[0].Close(testenv.Closing(testenv.Patience)))
	require.NoError(t, child.Close(testenv.Closing(testenv.Patience)))
	require.NoError(t, grandchild.Publish(ctx, "child", "free"))
	value, err := parents[1].Lookup(ctx, "grandchild")
	require.NoError(t, err)
	assert.Equal(t, "here", value)

	require.NoError(t, parents[1].Close(testenv.Closing(testenv.Patience)))
	require.ErrorIs(t, grandchild.Await(ctx, "n", 1), core.ErrProcFailed)
	require.NoError(t, grandchild.Close(testenv.Closing(testenv.Patience)))
	_, err = parents[1].Environ(false)
	require.ErrorIs(t, err, core.ErrClosed)
}

func FuzzURI(f *testing.F) {
	sample := URI{make([]byte, secretSize), inet.Record{Rails: 1, Addresses: []inet.Address{{AddrPort: netip.MustParseAddrPort("127.0.0.1:7")}}}}
	f.Add(sample.Reveal())
	f.Add(" " + strings.Replace(sample.Reveal(), "volley", "VOLLEY", 1) + "\r\n")
	f.Add("volley://@")
	f.Fuzz(func(t *testing.T, text string) {
		u, err := parseURI(text)
		if err != nil {
			return
		}
		again, err := parseURI(u.Reveal())
		require.NoError(t, err)
		require.Equal(t, u, again)
		secret, _, _ := strings.Cut(Redact(u.Reveal()), "@")
		require.NotContains(t, secret+u.String(), base64.RawURLEncoding.EncodeToString(u.secret))
	})
}

// FuzzNotices has a member hear anything at all from the ranks on either side.
func FuzzNotices(f *testing.F) {
	body := Message{Kind: publish, Owner: 1, ID: 1, Key: "key"}.appendTo(nil)
	f.Add([]byte{handoverEntry, handoverMark, handoverEnd, asked, answered, moved, missing, declined, watch}, uint64(2), body)
	f.Add([]byte{asked, handoverEntry, handoverEnd, asked}, uint64(1<<63), []byte{})
	f.Fuzz(func(t *testing.T, kinds []byte, number uint64, body []byte) {
		s := newJob(t, 3, func(int, int) bool { return true }, nil)[1]
		for i, kind := range kinds {
			s.member.handleNotice(i%2*2, notice.Notice{Kind: kind, Number: number, Body: body})
		}
		s.Changed(core.Name{Rank: 2}, core.Closed)
		require.NoError(t, s.Close(testenv.Closing(testenv.Patience)))
	})
}

func TestAHandoverNeedsNoAnswerToLeave(t *testing.T) {
	ctx := testenv.Watchdog(t)
	var silent atomic.Bool
	ranks, dispatchers := newJobWithDispatchers(t, 2, func(_, to int) bool { return to == 0 && silent.Load() }, nil)
	_, err := ranks[0].Arith(ctx, "n", Add, 5)
	require.NoError(t, err)
	for range 4 { // the flights of the tunnel's handshake
		dispatchers[1].Flush()
		dispatchers[0].Flush()
	}
	silent.Store(true)
	require.Error(t, ranks[0].Close(testenv.Closing(50*time.Millisecond)))
	ranks[0].Release()
	dispatchers[1].Flush()
	ranks[1].Changed(core.Name{}, core.Closed)
	n, err := ranks[1].Arith(ctx, "n", Add, 1)
	require.NoError(t, err)
	assert.EqualValues(t, 6, n)
}
