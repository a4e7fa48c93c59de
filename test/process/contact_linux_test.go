package process_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
)

func onTransports(t *testing.T, test func(*testing.T, path)) {
	t.Parallel()
	for _, p := range []path{paths[0], paths[2]} {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			test(t, p)
		})
	}
}

// Each count of free descriptors fails another step of first contact, or none.
func TestAShortageOfDescriptorsPasses(t *testing.T) {
	onTransports(t, func(t *testing.T, p path) {
		for left := range 6 {
			for short := range 2 {
				ranks := p.start(t, 2, patient)
				ranks[short].do("use-up-descriptors", left)
				ranks[0].do("isend", 1, 8)
				ranks[0].post("wait-briefly")
				_, sent := ranks[0].reply()
				require.False(t, sent && left == 0)
				ranks[short].do("release-descriptors")
				ranks[1].do("recv", 0, 8)
				ranks[0].do("wait")
				talk(ranks[0], ranks[1], p.transport)
				require.NotContains(t, ranks[0].exit()+ranks[1].exit(), "falling back")
			}
		}
	})
}

func TestAShortageThatLastsIsNamedAndNotRemembered(t *testing.T) {
	onTransports(t, func(t *testing.T, p path) {
		for short, cause := range []string{"too many open files", "the peer is out of descriptors"} {
			ranks := p.start(t, 2, "VOLLEY_FAILURE_TIMEOUT=100ms")
			ranks[short].do("use-up-descriptors", 0)
			require.Contains(t, ranks[0].cannot(volley.ErrUnreachable, "send", 1, 8), cause)
			ranks[short].do("release-descriptors")
			ranks[0].do("send", 1, 0)
			require.Equal(t, p.transport, ranks[0].do("transports", 1))
			if warnings := ranks[1].exit(); short == 1 {
				require.Contains(t, warnings, "out of descriptors")
			}
		}
	})
}

func TestFirstContactWaitsForAStoppedPeer(t *testing.T) {
	onPaths(t, func(t *testing.T, p path) {
		ranks := p.start(t, 2, hasty(p))
		ranks[1].stop()
		ranks[0].do("isend", 1, 8)
		for range 4 {
			ranks[0].cannot(volley.ErrPending, "wait-briefly")
		}
		ranks[1].resume()
		ranks[1].do("recv", 0, 8)
		ranks[0].do("wait")
	})
}

// The second stopped rank has all that it was sent in its kernel, or in its ring.
func TestShutdownNamesOnlyThePeersWhoseMessagesAreLost(t *testing.T) {
	onTransports(t, func(t *testing.T, p path) {
		ranks := p.start(t, 4, patient, "VOLLEY_EAGER_BUDGET=64MiB")
		for _, other := range ranks[1:] {
			talk(ranks[0], other, p.transport)
		}
		ranks[1].stop()
		ranks[2].stop()
		require.Positive(t, ranks[0].count("fill", 1, 16<<20)) // far more than the kernel takes for a peer that does not read
		ranks[0].do("send", 2, 100)
		ranks[0].do("send", 3, 100)
		require.Regexp(t, `^volley: close: messages to rank 1 on [^ ]+ are lost: context deadline exceeded$`, ranks[0].cannot(context.DeadlineExceeded, "shutdown", 200))
		ranks[1].resume()
		ranks[2].resume()
		for _, other := range ranks[2:] {
			other.do("recv", 0, 100)
			other.cannot(volley.ErrPeerClosed, "recv", 0, 100)
		}
	})
}
