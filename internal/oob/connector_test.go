package oob

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/secure"
	"github.com/volley/volley/internal/testing/testenv"
)

func TestBothSidesDialAtOnce(t *testing.T) {
	ctx := testenv.Watchdog(t)
	for range 100 {
		a, b := newPeer(t, 0), newPeer(t, 1)
		var both sync.WaitGroup
		both.Go(func() { assert.NoError(t, a.dial(ctx, b)) })
		both.Go(func() { assert.NoError(t, b.dial(ctx, a)) })
		both.Wait()
		a.Close()
		b.Close()
		require.Len(t, a.joined(), 1)
		require.Len(t, b.joined(), 1)
		require.Equal(t, a.joined()[0].LocalAddr().String(), b.joined()[0].RemoteAddr().String())
	}
}

func TestRailsAndJobsOverAUnixSocket(t *testing.T) {
	ctx := testenv.Watchdog(t)
	a := newPeer(t, 0)
	b := newPeer(t, 0, func(b *Connector) {
		b.config.Self.Job++
		b.config.Secret = func(_ context.Context, job uint64) ([]byte, error) {
			return map[uint64][]byte{name(0).Job: testSecret}[job], nil
		}
	})
	listener, err := net.Listen("unix", filepath.Join(t.TempDir(), "s"))
	require.NoError(t, err)
	a.Serve(listener)
	for _, rail := range []int{0, 1, 0} {
		require.NoError(t, b.Connect(ctx, ConnID{Peer: name(0), Rail: rail}, []Candidate{{Network: "unix", Address: listener.Addr().String()}}))
		require.NoError(t, a.Connect(ctx, ConnID{Peer: b.config.Self, Rail: rail}, nil))
	}
	require.Len(t, a.joined(), 2)
	require.IsType(t, &net.UnixConn{}, a.joined()[0].Conn)
}

func TestPeersCallEndsADialThatHangs(t *testing.T) {
	ctx := testenv.Watchdog(t)
	for rank := range 2 {
		a, b := newPeer(t, rank), newPeer(t, 1-rank)
		calledBack := make(chan error, 1)
		silent := fakeServer(t, func(conn net.Conn) {
			calledBack <- b.dial(ctx, a)
			_, _ = io.Copy(io.Discard, conn)
		})
		require.NoError(t, a.Connect(ctx, ConnID{Peer: b.config.Self}, []Candidate{silent}))
		require.NoError(t, <-calledBack)
	}
}

func TestBadCandidatesAreOvertaken(t *testing.T) {
	a, b, other := newPeer(t, 0), newPeer(t, 1), newPeer(t, 2)
	_, silent := listen(t)
	require.NoError(t, a.Connect(testenv.Watchdog(t), ConnID{Peer: name(1)}, []Candidate{silent, refusing(t), other.at, b.at, b.at}))
	require.Len(t, b.joined(), 1)
	require.Empty(t, other.joined())
}

// lateListener accepts only once it is released.
type lateListener struct {
	net.Listener
	released <-chan struct{}
}

func (l lateListener) Accept() (net.Conn, error) {
	<-l.released
	return l.Listener.Accept()
}

func TestALowerTierWinsEvenIfItAnswersLater(t *testing.T) {
	asked, release := context.WithCancel(testenv.Watchdog(t))
	defer release()
	a, b := newPeer(t, 0), newPeer(t, 1, func(c *Connector) {
		c.config.Secret = func(context.Context, uint64) ([]byte, error) {
			release() // the other connection's handshake is nearly done
			return testSecret, nil
		}
	})
	listener, wanted := listen(t)
	b.Serve(lateListener{listener, asked.Done()})
	b.at.Tier = 1
	require.NoError(t, a.Connect(testenv.Watchdog(t), ConnID{Peer: name(1)}, []Candidate{wanted, b.at}))
	assert.Equal(t, wanted.Address, a.joined()[0].RemoteAddr().String())
}

func TestAHigherTierStandsInForOneThatFailsOrIsSilent(t *testing.T) {
	_, silent := listen(t)
	for _, wanted := range []Candidate{refusing(t), silent} {
		a, b := newPeer(t, 0, func(c *Connector) { c.config.Timeout = 200 * time.Millisecond }), newPeer(t, 1)
		b.at.Tier = 1
		require.NoError(t, a.Connect(testenv.Watchdog(t), ConnID{Peer: name(1)}, []Candidate{wanted, b.at}))
		assert.Equal(t, b.at.Address, a.joined()[0].RemoteAddr().String())
	}
}

func TestErrorsSayWhatHappenedWhere(t *testing.T) {
	says := func(values ...any) Candidate {
		return fakeServer(t, func(socket net.Conn) {
			if conn, err := new(secure.Key).Handshake(socket, secure.Server); err == nil {
				_ = send(conn, values...)
				_, _ = io.Copy(io.Discard, conn)
			}
		})
	}
	mail := fakeServer(t, func(conn net.Conn) {
		_, _ = io.WriteString(conn, "220 mail is ready\r\n")
		_, _ = io.Copy(io.Discard, conn)
	})
	_, silent := listen(t)
	otherSecret := func(b *Connector) {
		b.config.Secret = func(context.Context, uint64) ([]byte, error) { return []byte("another"), nil }
	}
	for title, c := range map[string]struct {
		at   []Candidate
		text string
		gone bool
	}{
		"refused":       {[]Candidate{refusing(t)}, "connection refused", true},
		"other rank":    {[]Candidate{newPeer(t, 2).at}, "another process", true},
		"other job":     {[]Candidate{newPeer(t, 1, func(b *Connector) { b.config.Self.Job++ }).at}, "another process", true},
		"other service": {[]Candidate{newPeer(t, 1, func(b *Connector) { b.config.Service = "x" }).at}, "or service", true},
		"other program": {[]Candidate{mail}, "not volley", true},
		"one with TLS":  {[]Candidate{says([]byte("HTTP/1.1 400 Bad Request\r\n"))}, "not volley", true},
		"other version": {[]Candidate{says(preamble{ourPreamble.Magic, 999})}, "wire version 999", false},
		"other secret":  {[]Candidate{newPeer(t, 1, otherSecret).at}, "different secrets", false},
		"false proof":   {[]Candidate{says(ourPreamble, reply{Answer: yes})}, "different secrets", false},
		"one is silent": {[]Candidate{refusing(t), silent}, "no answer in 20ms", false},
		"no address":    {nil, "no address", false},
	} {
		t.Run(title, func(t *testing.T) {
			a := newPeer(t, 0)
			if title == "one is silent" {
				a.config.Timeout, a.config.Heartbeats = 20*time.Millisecond, true
			}
			err := a.Connect(testenv.Watchdog(t), ConnID{Peer: name(1)}, c.at)
			require.ErrorContains(t, err, c.text)
			require.Equal(t, c.gone, errors.Is(err, btl.ErrGone))
			for _, at := range c.at {
				require.ErrorContains(t, err, at.Address)
			}
			require.Empty(t, a.joined())
		})
	}
}

// flakyListener hangs up on its first callers.
type flakyListener struct {
	net.Listener
	drops int
}

func (l *flakyListener) Accept() (net.Conn, error) {
	for ; l.drops > 0; l.drops-- {
		if conn, err := l.Listener.Accept(); err == nil {
			conn.Close()
		}
	}
	return l.Listener.Accept()
}

func TestDialerThatIsCutOffRedials(t *testing.T) {
	for drops, succeeds := range map[int]bool{redials: true, redials + 1: false} {
		a, b := newPeer(t, 0), newPeer(t, 1)
		var listener net.Listener
		listener, b.at = listen(t)
		b.Serve(&flakyListener{listener, drops})
		require.Equal(t, succeeds, a.dial(testenv.Watchdog(t), b) == nil)
	}
}

func TestFailedJoinFreesTheSlot(t *testing.T) {
	ctx := testenv.Watchdog(t)
	var refused atomic.Bool
	a, b := newPeer(t, 0), newPeer(t, 1, func(b *Connector) {
		join := b.config.Join
		b.config.Join = func(ctx context.Context, conn *Conn, line ConnID, dialed bool) error {
			if refused.Swap(true) {
				return join(ctx, conn, line, dialed)
			}
			return errors.Join(errors.New("not now"), conn.Close())
		}
	})
	err := a.dial(ctx, b)
	require.Error(t, err)
	require.NotErrorIs(t, err, btl.ErrGone)
	require.NoError(t, a.dial(ctx, b))
}

func TestInterruptedJoinCanSayGoodbye(t *testing.T) {
	for _, want := range []error{context.Canceled, errClosed} {
		ctx, cancel := context.WithCancel(testenv.Watchdog(t))
		defer cancel()
		a := newPeer(t, 0, func(b *Connector) {
			b.config.Join = func(_ context.Context, conn *Conn, _ ConnID, _ bool) error {
				defer conn.Close()
				_, err := receive[byte](conn)
				assert.NoError(t, send(conn, []byte("bye")))
				return err
			}
		})
		heard := make(chan []byte, 1)
		b := newPeer(t, 1, func(b *Connector) {
			b.config.Join = func(_ context.Context, conn *Conn, _ ConnID, _ bool) error {
				defer conn.Close()
				id := ConnID{Peer: name(1)}
				a.lineFor(id).slotFrom(id).await(ctx, func(s *slotState) decision { return map[bool]decision{true: proceed}[s.joining] })
				map[error]func(){context.Canceled: cancel, errClosed: a.Close}[want]()
				all, err := io.ReadAll(conn)
				heard <- all
				return err
			}
		})
		require.ErrorIs(t, a.dial(ctx, b), want)
		require.Equal(t, "bye", string(<-heard))
	}
}

// A pipeListener accepts in-memory connections, so that a test can run on a fake clock.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, ok := <-l; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l pipeListener) Addr() net.Addr { return nil }

func (l pipeListener) Close() error {
	close(l)
	return nil
}

func (l pipeListener) dial() net.Conn {
	near, far := net.Pipe()
	l <- far
	return near
}

// join plays a dialer of rank 1, up to the end of its Join.
func (l pipeListener) join(t *testing.T) {
	c, id := newUnreachablePeer(t, 1), ConnID{Peer: name(0)}
	conn, err := c.bind(l.dial(), secure.Client)
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, c.introduce(conn, c.lineFor(id).slotFrom(id), testSecret, func() {}))
	require.NoError(t, c.config.sendClaim(t.Context(), conn))
	require.NoError(t, exchange(conn, true))
}

func TestWaitingForTheSecretDoesNotCountAgainstTheDialer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		listener, formed := make(pipeListener), time.Now().Add(2*handshakeTimeout)
		p := newUnreachablePeer(t, 0, func(c *Connector) {
			c.config.Secret = func(ctx context.Context, _ uint64) ([]byte, error) {
				core.Pause(ctx, time.Until(formed))
				return testSecret, ctx.Err()
			}
		})
		p.Serve(listener)
		listener.join(t)
	})
}

func TestStrangersAreDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, listener := newUnreachablePeer(t, 0), make(pipeListener)
		p.Serve(listener)
		answerTo := func(conn io.ReadWriter, says []byte, droppedAfter time.Duration) []byte {
			start := time.Now()
			go func() { _, _ = conn.Write(says) }() // the listener need not read it all
			answer, err := io.ReadAll(conn)
			require.NoError(t, err)
			require.Equal(t, droppedAfter, time.Since(start))
			return answer
		}
		overTLS := func() io.ReadWriter {
			conn, err := new(secure.Key).Handshake(listener.dial(), secure.Client)
			require.NoError(t, err)
			return conn
		}
		h := hello{Service: hashService("test"), From: toWire(name(1)), To: toWire(name(0))}
		listener.dial().Close()
		require.Empty(t, answerTo(listener.dial(), nil, handshakeTimeout))
		require.Empty(t, answerTo(listener.dial(), []byte("GET / HTTP/1.1\r\n\r\n"), 0))
		require.Empty(t, answerTo(listener.dial(), []byte{22, 3, 1, 2, 0, 1}, handshakeTimeout), "a part of a TLS hello")
		require.Empty(t, answerTo(overTLS(), nil, handshakeTimeout))
		require.Empty(t, answerTo(overTLS(), encode(ourPreamble, h), handshakeTimeout))
		require.Equal(t, encode(ourPreamble), answerTo(overTLS(), encode(preamble{ourPreamble.Magic, 999}, h), 0))
		require.Equal(t, encode(ourPreamble, reply{Answer: wrongSecret}), answerTo(overTLS(), encode(ourPreamble, h, secure.Proof{}), 0))
		require.Empty(t, p.joined())
		listener.join(t)
	})
}

func TestCallersThatStallDelayNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, listener := newUnreachablePeer(t, 0), make(pipeListener)
		p.Serve(listener)
		began := time.Now()
		for range cap(p.pending.tokens) - 1 {
			listener.dial()
		}
		listener.join(t)
		require.Zero(t, time.Since(began))

		listener.dial()
		time.Sleep(leastGrace)
		p.Forget(name(1))
		listener.join(t)
		require.Equal(t, leastGrace, time.Since(began), "the oldest makes room")
	})
}

const maxPending = 16

func fewPending(c *Connector) { c.pending.tokens = make(chan struct{}, maxPending) }

func TestCrowdOfStrangersIsBoundedAndHoldsUpNobody(t *testing.T) {
	s := newPeer(t, 0, func(b *Connector) { b.pending.timeout = time.Hour }, fewPending)
	first := dialRaw(t, s)
	for range 2 * maxPending {
		dialRaw(t, s)
	}
	require.NoError(t, newPeer(t, 1).dial(testenv.Watchdog(t), s))
	require.Empty(t, untilDropped(t, first))
}

func TestMorePeersThanMaxPendingAllConnect(t *testing.T) {
	ctx := testenv.Watchdog(t)
	a, b := newPeer(t, 0), newPeer(t, 1, fewPending)
	var all sync.WaitGroup
	for rail := range 2 * maxPending {
		connect := func() error { return a.Connect(ctx, ConnID{Peer: name(1), Rail: rail}, []Candidate{b.at}) }
		all.Go(func() {
			assert.NoError(t, Persist(ctx, testenv.Patience, connect, func(err error) bool { return !isCutOff(err) }))
		})
	}
	all.Wait()
	require.Len(t, b.joined(), 2*maxPending)
}

func TestAJoinOwesAGoodbyeUnlessItHasGivenUpOnThePeer(t *testing.T) {
	interrupted := os.ErrDeadlineExceeded // as a read is when the context ends
	assert.True(t, OwesGoodbye(errors.Join(errClosed, interrupted)))
	assert.False(t, OwesGoodbye(errors.Join(timeoutError("no answer"), interrupted)))
	assert.False(t, OwesGoodbye(errors.Join(btl.ErrGone, interrupted)))
}
