package oob

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/sys"
)

// longestTurn outlasts most handshakes on a crowded host, where a second one for each pair would slow them all further.
const longestTurn = 2500 * time.Millisecond

// turnTime is how long a dial waits for its turn.
func (c *Config) turnTime() time.Duration { return min(longestTurn, cmp.Or(c.Timeout/4, longestTurn)) }

// awaitTurn keeps two processes of one host from dialling each other at once. Each holds the same abstract address while
// it dials, and the second waits for the first one's connection. That only saves work: anybody can take the address, so
// the wait is short. end may be called more than once.
func (c *Connector) awaitTurn(ctx context.Context, s *slot, candidates []Candidate) (end func()) {
	if s.line.hasJoined(0) || !slices.ContainsFunc(candidates, func(at Candidate) bool { return at.Local }) {
		return func() {}
	}
	address := c.turnAddress(s.id)
	for began := time.Now(); ; {
		release, inUse := sys.HoldAddress(address)
		waited := time.Since(began)
		left := c.config.turnTime() - waited
		if !inUse || left <= 0 || !core.Pause(ctx, min(max(headStart, 2*waited), left)) {
			return sync.OnceFunc(release)
		}
	}
}

func (c *Connector) turnAddress(id ConnID) string {
	low, high := c.config.Self, id.Peer
	if core.CompareNames(low, high) > 0 {
		low, high = high, low
	}
	sum := sha256.Sum256(fmt.Append(nil, c.config.Service, low.Job, low.Rank, high.Job, high.Rank, id.Rail, id.Epoch))
	return fmt.Sprintf("@volley-pair.%x", sum[:12])
}
