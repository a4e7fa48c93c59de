package pmi

import (
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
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

// FuzzTable checks that a search of any text ends, and finds only what a line holds.
func FuzzTable(f *testing.F) {
	f.Add("0-host a\n0-shm b\n1-host \n", "0-shm")
	f.Add("\n\nb\na 1", "a")
	f.Fuzz(func(t *testing.T, text, key string) {
		table := table{text: []byte(text)}
		if value, found := table.lookup(key); found {
			require.Contains(t, strings.Split(text, "\n"), key+" "+value)
		} else {
			require.Empty(t, value)
		}
	})
}

func TestASecretIsAskedForAndInNoTable(t *testing.T) {
	ctx := testenv.Watchdog(t)
	c := connectAsUnderDaemon(t, NewServer("job", make([]int, 1), func(Fault) {}), 0)
	defer func() { assert.NoError(t, c.Close()) }()
	require.NoError(t, c.Listen(func(Note) {}))
	require.NoError(t, c.Put(ctx, "0-host", "public"))
	require.NoError(t, c.Put(ctx, "0-"+SecretKey, "private"))
	require.NoError(t, c.Barrier(ctx))
	assert.Equal(t, "0-host public\n", string(c.table.text))
	value, _, err := c.Get(ctx, "0-"+SecretKey)
	require.NoError(t, err)
	assert.Equal(t, "private", value)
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
