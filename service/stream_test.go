package service

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/nettest"

	"github.com/volley/volley"
	"github.com/volley/volley/service/internal/wire"
)

type halfCloser interface {
	net.Conn
	CloseWrite() error
	CloseRead() error
}

func (r *rig) pipe(c *Client, l net.Listener) (dialed, accepted halfCloser) {
	r.Helper()
	ours, err := c.DialStream(r.ctx, l.Addr().String())
	require.NoError(r, err)
	theirs, err := l.Accept()
	require.NoError(r, err)
	return ours.(halfCloser), theirs.(halfCloser)
}

func TestAStreamIsANetConn(t *testing.T) {
	onEach(t, func(r *rig) {
		l, c := r.server.Streams("stream"), r.connect()
		nettest.TestConn(r.T, func() (a, b net.Conn, stop func(), err error) {
			a, b = r.pipe(c, l)
			return a, b, func() {
				a.Close()
				b.Close()
			}, nil
		})
		r.until(&c.end, func() bool { return len(c.current.streams) == 0 })
	})
}

func TestHTTPRunsOverStreams(t *testing.T) {
	r := onOne(t)
	l, c := r.server.Streams("http"), r.connect()
	served := make(chan error)
	go func() {
		served <- http.Serve(l, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			body, _ := io.ReadAll(request.Body)
			_, _ = w.Write(body)
		}))
	}()
	web := http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return c.DialStream(ctx, "http") }}}
	response, err := web.Post("http://any/", "", bytes.NewReader(pattern(1<<20)))
	require.NoError(t, err)
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	assert.True(t, bytes.Equal(pattern(1<<20), body))
	require.NoError(t, r.server.Shutdown(r.ctx))
	assert.ErrorIs(t, <-served, net.ErrClosed)
}

func TestAStreamThatIsNotReadHoldsUpOnlyItsWriter(t *testing.T) {
	onEach(t, func(r *rig) {
		l, c := r.server.Streams("stream"), r.connect()
		dialed, accepted := r.pipe(c, l)
		data, written := pattern(3*wire.StreamWindow), make(chan int)
		go func() {
			n, err := dialed.Write(data)
			assert.ErrorIs(r, err, os.ErrDeadlineExceeded)
			written <- n
		}()
		r.until(&r.server.end, func() bool { return accepted.(*stream).unread.size == wire.StreamWindow })
		r.echoes(c, 1<<20)
		require.NoError(r, dialed.SetWriteDeadline(time.Now()))
		assert.Equal(r, wire.StreamWindow, <-written)
		require.NoError(r, dialed.Close())
		got, err := io.ReadAll(accepted)
		require.NoError(r, err)
		assert.True(r, bytes.Equal(data[:wire.StreamWindow], got))
		_, err = accepted.Write([]byte("late"))
		assert.ErrorIs(r, err, syscall.EPIPE)
	})
}

func TestHalvesClose(t *testing.T) {
	onEach(t, func(r *rig) {
		l, c := r.server.Streams("stream"), r.connect()
		dialed, accepted := r.pipe(c, l)
		_, err := io.WriteString(dialed, "question")
		require.NoError(r, errors.Join(err, dialed.CloseWrite(), dialed.CloseWrite()))
		_, err = dialed.Write([]byte{0})
		assert.ErrorIs(r, err, syscall.EPIPE)
		got, err := io.ReadAll(accepted)
		require.NoError(r, err)
		assert.Equal(r, "question", string(got))

		require.NoError(r, dialed.CloseRead())
		_, err = accepted.Write(make([]byte, 4*wire.StreamWindow))
		assert.NoError(r, err, "it is dropped")
		_, err = dialed.Read(got)
		assert.Equal(r, io.EOF, err)
		require.NoError(r, dialed.Close())
		_, err = dialed.Read(got)
		assert.ErrorIs(r, err, net.ErrClosed)
		assert.ErrorIs(r, dialed.Close(), net.ErrClosed)
	})
}

func TestAStreamThatIsCutOffNeverReadsEOF(t *testing.T) {
	onEach(t, func(r *rig) {
		l, c := r.server.Streams("stream"), r.connect()
		cut, cutPeer := r.pipe(c, l)
		finished, finishedPeer := r.pipe(c, l)
		for _, peer := range []net.Conn{cutPeer, finishedPeer} {
			_, err := io.WriteString(peer, "half")
			require.NoError(r, err)
		}
		require.NoError(r, errors.Join(finishedPeer.Close(), r.server.Close()))
		_, err := cutPeer.Read(make([]byte, 1))
		assert.ErrorIs(r, err, volley.ErrClosed)
		require.NoError(r, cutPeer.Close())
		for conn, want := range map[net.Conn]error{cut: ErrInterrupted, finished: nil} {
			got, err := io.ReadAll(conn)
			assert.Equal(r, "half", string(got))
			assert.ErrorIs(r, err, want)
		}
	})
}

func TestAListenerOutlastsItsClients(t *testing.T) {
	r := onOne(t)
	l, c := r.server.Streams("stream"), r.connect()
	dialed, err := c.DialStream(r.ctx, "stream")
	require.NoError(t, err)
	_, err = io.WriteString(dialed, "last words")
	require.NoError(t, errors.Join(err, dialed.Close(), c.Close()))
	r.until(&r.server.end, func() bool { return len(r.server.conns) == 0 })
	accepted, err := l.Accept()
	require.NoError(t, err)
	got, err := io.ReadAll(accepted)
	require.NoError(t, err)
	assert.Equal(t, "last words", string(got))

	c = r.dial()
	dialed, err = c.DialStream(r.ctx, "stream")
	require.NoError(t, errors.Join(err, l.Close()))
	_, err = dialed.Read(got)
	assert.Equal(t, io.EOF, err)
	_, err = c.DialStream(r.ctx, "stream")
	isOpError(t, err, ErrNotFound)
	_, err = c.DialStream(r.ctx, "echo")
	isOpError(t, err, ErrNotFound)
	r.pipe(c, r.server.Streams("stream"))
}

func TestStreamsPastTheLimitAreRefused(t *testing.T) {
	r := onOne(t)
	l, c := r.server.Streams("stream"), r.connect()
	dialed, accepted := r.pipe(c, l)
	for range wire.MaxStreams - 1 {
		r.pipe(c, l)
	}
	_, err := c.DialStream(r.ctx, "stream")
	isOpError(t, err, ErrTooLong)
	require.NoError(t, errors.Join(dialed.Close(), accepted.Close()))
	r.pipe(c, l)
}

func TestAStreamThatNobodyWaitsForIsClosed(t *testing.T) {
	r := onOne(t)
	l, c := r.server.Streams("stream"), r.connect()
	thaw := r.freeze(&r.server.end)
	ctx, cancel := context.WithCancel(r.ctx)
	result := make(chan error)
	go func() {
		_, err := c.DialStream(ctx, "stream")
		result <- err
	}()
	r.until(&c.end, func() bool { return c.current.sent > 0 })
	cancel()
	isOpError(t, <-result, context.Canceled)
	thaw()
	accepted, err := l.Accept()
	require.NoError(t, err)
	_, err = accepted.Read(make([]byte, 1))
	assert.Equal(t, io.EOF, err)
}

func TestByteQueueKeepsOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var q byteQueue
	var model bytes.Buffer
	for range 2000 {
		b := pattern(random.IntN(1 << random.IntN(17)))
		if random.IntN(2) == 0 {
			q.write(b)
			model.Write(b)
		} else {
			require.True(t, bytes.Equal(model.Next(len(b)), b[:q.read(b)]))
		}
		require.LessOrEqual(t, q.chunks.Len(), min(q.size, q.size/chunkSize+2))
	}
}
