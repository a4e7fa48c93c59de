package oob

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/internal/testing/testenv"
)

func TestBothEndsTakeTurnsAtOneAddress(t *testing.T) {
	a, b := newPeer(t, 0), newPeer(t, 1)
	id := ConnID{Peer: name(1)}
	defer a.awaitTurn(testenv.Watchdog(t), a.lineFor(id).slotFrom(id))()
	release, inUse := sys.HoldAddress(b.turnAddress(ConnID{Peer: name(0)}))
	release()
	require.True(t, inUse)
}

func TestATurnThatNeverComesOnlyDelays(t *testing.T) {
	a, b := newPeer(t, 0, func(c *Connector) { c.config.Timeout = 400 * time.Millisecond }), newPeer(t, 1)
	release, _ := sys.HoldAddress(a.turnAddress(ConnID{Peer: name(1)}))
	defer release()
	require.NoError(t, a.dial(testenv.Watchdog(t), b))
}
