package volleynet_test

import (
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/volleynet"
)

func TestADrainLeavesIdleConnectionsAlone(t *testing.T) {
	t.Parallel()
	n := newNetwork(t, 2, scant.options...)
	_, idle := n.connect(1)
	defer volleynet.StallReader(idle)()
	client, server := n.connect(1)
	want := noise(100 << 10)
	require.NoError(t, write(client, want), "each chunk needs a drain")
	n.connect(1) // its answer follows the drains
	got := make([]byte, len(want))
	require.NoError(t, readFull(server, got))
	assert.Equal(t, want, got)
}

func TestOneBlockedWriteDrainsEveryConnectionThatHasSent(t *testing.T) {
	t.Parallel()
	n := newNetwork(t, 2)
	const small = 300 // more than one request names
	for range small {
		client, _ := n.connect(1)
		require.NoError(t, write(client, noise(13<<10)))
	}
	for range 2 { // they pass the budget
		client, _ := n.connect(1)
		require.NoError(t, write(client, noise(200<<10)))
	}
	require.Eventually(t, func() bool { return n.Process(0).Stats().UnexpectedBytes < 1<<20 }, testenv.Patience, time.Millisecond)
}

func TestClosedConnectionsAreNotKeptForADrain(t *testing.T) {
	onEachConnection(t, func(t *testing.T, n *network, client, server duplex) {
		converse(t, client, server, 1)
		require.NoError(t, client.Close())
		require.Eventually(t, func() bool { return volleynet.Ports(n.comms[1]) == 0 }, testenv.Patience, time.Millisecond)
		assert.Zero(t, volleynet.Undrained(n.comms[1], 0))
	})
}

// BenchmarkBurst has many connections carry 64 KiB each at once, and then dials another.
func BenchmarkBurst(b *testing.B) {
	for name, count := range map[string]int{"500": 500, "5000": 5000} {
		b.Run(name, func(b *testing.B) {
			n := newNetwork(b, 2)
			pairs, message := make([][2]net.Conn, count), noise(64<<10)
			for i := range pairs {
				pairs[i][0], pairs[i][1] = n.connect(1)
			}
			for b.Loop() {
				var all sync.WaitGroup
				for _, pair := range pairs {
					all.Go(func() {
						assert.NoError(b, write(pair[0], message))
						assert.NoError(b, readFull(pair[1], make([]byte, len(message))))
					})
				}
				all.Wait()
				n.connect(1)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*count), "ns/connection")
		})
	}
}
