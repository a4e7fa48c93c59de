package p2p_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/sandbox"
	"github.com/volley/volley/internal/testing/testenv"
)

// onHosts starts a rank for each letter, on the host of that name. Only the last has encrypt=on.
func onHosts(t *testing.T, hosts, transports string) []*volley.Comm {
	ctx, network := testenv.Watchdog(t), newMockNetwork(0)
	exchange, worlds := sandbox.NewExchange(len(hosts), nil), make([]*volley.Comm, len(hosts))
	for _, err := range testenv.Together(len(hosts), func(rank int) error {
		options := append(params("btl="+transports), network.option(), volley.WithModex(exchange.Member(rank, hosts[rank:rank+1])))
		if rank == len(hosts)-1 {
			options = append(options, volley.WithParam("encrypt", "on"))
		}
		p, err := volley.Init(ctx, options...)
		if err == nil {
			worlds[rank] = p.World()
			t.Cleanup(func() { assert.NoError(t, p.Close()) })
		}
		return err
	}) {
		require.NoError(t, err)
	}
	return worlds
}

func TestEncryptOnKeepsAnOutsideTransportToOneHost(t *testing.T) {
	ctx, worlds := testenv.Watchdog(t), onHosts(t, "abb", "mock,tcp")
	for pair, want := range map[[2]int]string{{0, 1}: "mock", {1, 2}: "mock", {0, 2}: "tcp", {2, 0}: "tcp"} {
		require.NoError(t, worlds[pair[0]].Warm(ctx, pair[1]))
		peer, err := worlds[pair[0]].Peer(pair[1])
		require.NoError(t, err)
		assert.Equal(t, []string{want}, peer.Transports, pair)
		assert.Equal(t, want == "tcp", peer.Encrypted, pair)
	}
	for rank, world := range onHosts(t, "ab", "mock") {
		err := world.Send(ctx, 1-rank, 0, nil)
		require.ErrorIs(t, err, volley.ErrUnreachable)
		require.ErrorContains(t, err, "mock: it cannot be encrypted")
	}
}
