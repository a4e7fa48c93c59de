package oob

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/internal/testing/testenv"
)

// toRank1 names the connection that rank 0 dials in these tests.
var toRank1 = ConnID{Peer: name(1)}

// holdTurn takes the turn as rank 1 would.
func holdTurn() (release func(), inUse bool) {
	peer := Connector{config: Config{Self: name(1), Service: "test"}}
	return sys.HoldAddress(peer.turnAddress(ConnID{Peer: name(0)}))
}

func turnIsTaken() bool {
	release, inUse := holdTurn()
	release()
	return inUse
}

// nowhere is an address that refuses at once, and so can be dialled on a fake clock.
func nowhere(local bool) []Candidate {
	return []Candidate{{Network: "unix", Address: "@volley-test." + name(1).String(), Local: local}}
}

func TestATurnEndsBeforeTheJoin(t *testing.T) {
	a := newPeer(t, 0, func(c *Connector) {
		c.config.Join = func(_ context.Context, conn *Conn, _ ConnID, dialed bool) error {
			defer conn.Close()
			assert.False(t, turnIsTaken(), "in the Join")
			return exchange(conn, dialed)
		}
	})
	b := newPeer(t, 1, func(c *Connector) {
		c.config.Secret = func(context.Context, uint64) ([]byte, error) {
			assert.True(t, turnIsTaken(), "in the handshake")
			return testSecret, nil
		}
	})
	b.at.Local = true
	require.NoError(t, a.dial(testenv.Watchdog(t), b))
}

func TestHowLongATakenTurnDelaysADial(t *testing.T) {
	for title, c := range map[string]struct {
		local                   bool
		timeout, heldFor, delay time.Duration
	}{
		"held for good":    {true, time.Minute, time.Hour, longestTurn},
		"no timeout":       {true, 0, time.Hour, longestTurn},
		"a short timeout":  {true, 200 * time.Millisecond, time.Hour, 50 * time.Millisecond},
		"its holder dies":  {true, 10 * time.Second, time.Millisecond, headStart},
		"a peer elsewhere": {false, 10 * time.Second, time.Hour, 0},
	} {
		t.Run(title, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				a := newUnreachablePeer(t, 0, func(a *Connector) { a.config.Timeout = c.timeout })
				release, _ := holdTurn()
				holder, began := time.AfterFunc(c.heldFor, release), time.Now()
				err := a.Connect(t.Context(), toRank1, nowhere(c.local))
				if holder.Stop() {
					release()
				}
				require.ErrorIs(t, err, btl.ErrGone)
				assert.Equal(t, c.delay, time.Since(began))
				assert.False(t, turnIsTaken())
			})
		})
	}
}

func TestNoDialFollowsAWaitInWhichThePeerBeganToJoin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newUnreachablePeer(t, 0)
		s := a.lineFor(toRank1).slotFrom(toRank1)
		release, _ := holdTurn()
		defer release()
		result := make(chan error)
		go func() {
			_, err := a.Connector.dial(t.Context(), s, nowhere(true))
			result <- err
		}()
		synctest.Wait()
		s.update(func(state *slotState) { state.joining = true })
		time.AfterFunc(2*longestTurn, func() { s.update(func(state *slotState) { state.finish(true) }) })
		assert.NotErrorIs(t, <-result, btl.ErrGone)
	})
}
