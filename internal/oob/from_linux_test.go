package oob

import (
	"crypto/rand"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/testenv"
)

func listenAbstract(t *testing.T) net.Listener {
	listener, err := net.Listen("unix", "@volley-test."+rand.Text())
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener
}

func newLocalPeer(t *testing.T, rank int, from string) *testPeer {
	s := newUnreachablePeer(t, rank, func(c *Connector) { c.config.Timeout = 400 * time.Millisecond })
	listener := listenAbstract(t)
	s.at = Candidate{Network: "unix", Address: listener.Addr().String(), From: from}
	s.Serve(listener)
	return s
}

func TestBothEndsDialFromOneAddress(t *testing.T) {
	ctx, from := testenv.Watchdog(t), "@volley-test."+rand.Text()
	a, b := newLocalPeer(t, 0, from), newLocalPeer(t, 1, from)
	dialed := make(chan error, 1)
	go func() { dialed <- a.dial(ctx, b) }()
	require.NoError(t, b.dial(ctx, a))
	require.NoError(t, <-dialed)
	require.Len(t, a.joined(), 1)
	require.Len(t, b.joined(), 1)
}

func TestAddressToDialFromMayBeTakenForGood(t *testing.T) {
	from := listenAbstract(t).Addr().String()
	a, b := newLocalPeer(t, 0, from), newLocalPeer(t, 1, from)
	require.NoError(t, a.dial(testenv.Watchdog(t), b))
	assert.NotEqual(t, from, a.joined()[0].LocalAddr().String())
}
