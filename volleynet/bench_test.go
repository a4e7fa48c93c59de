package volleynet_test

import (
	"io"
	"net"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// besideUnix runs a benchmark on each transport, and on a Unix socket. The listeners wait in Accept
// meanwhile, as a server's does.
func besideUnix(b *testing.B, run func(b *testing.B, client, server net.Conn)) {
	measure := func(b *testing.B, l net.Listener, client, server net.Conn) {
		accepting := start(func() error { return accept(l) })
		b.ReportAllocs()
		run(b, client, server)
		require.NoError(b, l.Close())
		<-accepting
	}
	for _, s := range transports() {
		b.Run(s.name, func(b *testing.B) {
			n := newNetwork(b, 2, s.options...)
			client, server := n.connect(1)
			measure(b, n.listener, client, server)
		})
	}
	b.Run("unix", func(b *testing.B) {
		l, err := net.Listen("unix", filepath.Join(b.TempDir(), "s"))
		require.NoError(b, err)
		client, err := net.Dial("unix", l.Addr().String())
		require.NoError(b, err)
		server, err := l.Accept()
		require.NoError(b, err)
		measure(b, l, client, server)
	})
}

// pump has the server call step until the client, which calls its own for each operation, has closed.
func pump(b *testing.B, client, server net.Conn, clientStep, serverStep func() error) {
	served := start(func() (err error) {
		defer server.Close()
		for err == nil {
			err = serverStep()
		}
		return err
	})
	for b.Loop() {
		if err := clientStep(); err != nil {
			b.Fatal(err)
		}
	}
	require.NoError(b, client.Close())
	require.Equal(b, io.EOF, <-served)
}

func BenchmarkRoundTrip64B(b *testing.B) {
	besideUnix(b, func(b *testing.B, client, server net.Conn) {
		ping, pong := make([]byte, 64), make([]byte, 64)
		pump(b, client, server, func() error {
			if err := write(client, ping); err != nil {
				return err
			}
			return readFull(client, ping)
		}, func() error {
			if err := readFull(server, pong); err != nil {
				return err
			}
			return write(server, pong)
		})
	})
}

func BenchmarkStream64B(b *testing.B)   { stream(b, 64) }
func BenchmarkStream64KiB(b *testing.B) { stream(b, 64<<10) }

// stream writes in pieces of the given size, and reads whatever has come.
func stream(b *testing.B, size int) {
	besideUnix(b, func(b *testing.B, client, server net.Conn) {
		out, in := make([]byte, size), make([]byte, 64<<10)
		b.SetBytes(int64(len(out)))
		pump(b, client, server, func() error { return write(client, out) }, func() error {
			_, err := server.Read(in)
			return err
		})
	})
}
