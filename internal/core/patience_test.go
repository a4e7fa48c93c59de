package core

import (
	"context"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

var own, foreign = Name{Job: 1}, Name{Job: 2}

func newPatience(giveUp context.Context) *Patience {
	return &Patience{GiveUp: giveUp, Timeout: 10 * time.Second, Unlimited: func(peer Name) bool { return peer == own }}
}

// stage waits for peers that answer after some time.
func stage(p *Patience, peers Late, answer time.Duration) []Name {
	start := time.Now()
	return p.Await(func() Late {
		if time.Since(start) >= answer {
			return nil
		}
		return peers
	}, func(ctx context.Context) { <-ctx.Done() })
}

func TestTheStagesOfCloseShareOneTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, start := newPatience(t.Context()), time.Now()
		require.Empty(t, stage(p, Late{foreign: false}, p.Timeout))
		require.Equal(t, []Name{foreign}, stage(p, Late{foreign: false}, time.Hour))
		require.Empty(t, stage(p, Late{foreign: false}, p.Timeout/20), "a running peer still gets its goodbye")
		require.InDelta(t, p.Timeout*115/100, time.Since(start), float64(longestStep))
		require.ErrorIs(t, p.Err(), os.ErrDeadlineExceeded)
	})
}

func TestCloseLetsTCPRetransmitAfterAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPatience(t.Context())
		require.Empty(t, stage(p, Late{foreign: true}, p.Timeout+2*time.Second))
	})
}

func TestOnlyTheCallerGivesUpOnAnUnlimitedPeer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		p, start := newPatience(ctx), time.Now()
		require.Empty(t, stage(p, Late{own: false}, time.Minute))
		require.Equal(t, []Name{own, foreign}, stage(p, Late{own: false, foreign: false}, time.Hour))
		require.InDelta(t, 2*time.Minute, time.Since(start), float64(longestStep))
		require.ErrorIs(t, p.Err(), context.DeadlineExceeded)
	})
}
