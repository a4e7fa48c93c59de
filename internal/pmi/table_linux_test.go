package pmi

import (
	"fmt"
	"net"
	"os"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/internal/testing/testenv"
)

func TestTableFindsExactlyItsKeys(t *testing.T) {
	values := map[string]string{}
	for size := range 40 {
		table := table{text: encodeTable(values)}
		for i := range 40 {
			value, found := table.lookup(strconv.Itoa(i))
			require.Equal(t, i < size, found)
			require.Equal(t, values[strconv.Itoa(i)], value)
		}
		values[strconv.Itoa(size)] = fmt.Sprintf("%0*d", size*size, size)
	}
}

// connectAsUnderDaemon gives a rank the kind of socket that volley's daemon does.
func connectAsUnderDaemon(t *testing.T, server *Server, rank int) *Client {
	ours, theirs, err := sys.SocketPair()
	require.NoError(t, err)
	defer theirs.Close()
	conn, err := net.FileConn(theirs)
	require.NoError(t, err)
	go func() {
		defer conn.Close()
		server.Serve(rank, AcceptExitPipe(conn.(*net.UnixConn), nil, nil))
	}()
	c, err := Connect(testenv.Watchdog(t), ours)
	require.NoError(t, err)
	return c
}

func TestRanksReadTheirHostsValuesFromTheLatestTable(t *testing.T) {
	ctx := testenv.Watchdog(t)
	server := NewServer("job", make([]int, 2), func(Fault) {})
	own, other := connectAsUnderDaemon(t, server, 0), connectAsUnderDaemon(t, server, 1)
	require.NoError(t, own.Listen(func(Note) {}))
	for _, want := range []string{"first", "second"} {
		require.NoError(t, other.Put(ctx, "key", want))
		var barrier sync.WaitGroup
		barrier.Go(func() { assert.NoError(t, other.Barrier(ctx)) })
		require.NoError(t, own.Barrier(ctx))
		barrier.Wait()

		require.NoError(t, own.awaitTurn(ctx)) // so that no request can be made
		value, _, err := own.Get(ctx, "key")
		own.turn <- struct{}{}
		require.NoError(t, err)
		assert.Equal(t, want, value)
		_, found := other.table.lookup("key")
		assert.False(t, found, "a client that takes no notes may not be volley's")
	}

	require.NoError(t, own.Put(ctx, "key", "own"))
	value, _, err := own.Get(ctx, "key")
	require.NoError(t, err)
	assert.Equal(t, "own", value)

	var barrier sync.WaitGroup
	barrier.Go(func() { assert.NoError(t, other.Barrier(ctx)) })
	require.NoError(t, own.Barrier(ctx))
	barrier.Wait()
	require.NoError(t, own.Close())
	require.NoError(t, other.Close())
	mappings, err := os.ReadFile("/proc/self/maps")
	require.NoError(t, err)
	assert.NotContains(t, string(mappings), "volley-pmi")
}
