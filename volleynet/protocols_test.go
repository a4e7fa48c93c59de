package volleynet_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/rpc"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/volleynet"
)

func TestHTTP(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"HTTP/1.1", "HTTP/2.0"} {
		t.Run(version, func(t *testing.T) {
			var protocols http.Protocols
			protocols.SetHTTP1(version == "HTTP/1.1")
			protocols.SetUnencryptedHTTP2(version == "HTTP/2.0")
			onEach(t, 2, func(t *testing.T, n *network) {
				server := &http.Server{Protocols: &protocols, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					body, err := io.ReadAll(r.Body)
					assert.NoError(t, err)
					_, err = w.Write(body)
					assert.NoError(t, err)
				})}
				served := start(func() error { return server.Serve(n.listener) })
				client := &http.Client{Transport: &http.Transport{
					Protocols:   &protocols,
					DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return volleynet.Dial(ctx, n.comms[1], 0) },
				}}
				var callers sync.WaitGroup
				for caller := range 4 {
					callers.Go(func() {
						for _, size := range []int{0, 100 + caller, 300<<10 + caller, 1} {
							echo(t, client, version, noise(size))
						}
					})
				}
				callers.Wait()
				client.CloseIdleConnections()
				require.NoError(t, server.Close())
				assert.ErrorIs(t, <-served, http.ErrServerClosed)
			})
		})
	}
}

func echo(t *testing.T, client *http.Client, version string, want []byte) {
	response, err := client.Post("http://rank0/", "application/octet-stream", bytes.NewReader(want))
	if assert.NoError(t, err) {
		defer response.Body.Close()
		got, err := io.ReadAll(response.Body)
		assert.NoError(t, err)
		assert.Equal(t, want, got)
		assert.Equal(t, version, response.Proto)
	}
}

type Arithmetic struct{}

func (Arithmetic) Square(n int, square *int) error {
	*square = n * n
	return nil
}

func TestRPC(t *testing.T) {
	onEachConnection(t, func(t *testing.T, _ *network, dialed, accepted duplex) {
		server := rpc.NewServer()
		require.NoError(t, server.Register(Arithmetic{}))
		var serving, callers sync.WaitGroup
		serving.Go(func() { server.ServeConn(accepted) })
		client := rpc.NewClient(dialed)
		for i := range 500 {
			callers.Go(func() {
				var square int
				assert.NoError(t, client.Call("Arithmetic.Square", i, &square))
				assert.Equal(t, i*i, square)
			})
		}
		callers.Wait()
		require.NoError(t, client.Close())
		serving.Wait()
	})
}
