//go:build verbs && linux && cgo

package verbs

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

type results []error

func (r *results) Complete(err error) { *r = append(*r, err) }

// The sender is out of receive buffers, so the word that its last stream was read has to wait.
func TestAStreamThatWasPlacedSucceedsThoughThePeerLeavesAtOnce(t *testing.T) {
	const streams = 2
	p, got := connectPair(t, "verbs_buffers=8"), new(results)
	for range streams {
		require.True(t, p.a.link.Stream(nil, make([]byte, 64<<10), got))
	}
	p.until(func() bool { return p.a.link.out.offers.Len() == streams }, p.a)
	for p.b.link.Send(nil, []byte{1}) {
		continue
	}
	p.until(func() bool { return p.b.placed == streams }, p.b)
	p.b.link.Shutdown()
	start := time.Now()
	p.until(func() bool { return p.b.ended || time.Since(start) > 300*time.Millisecond }, p.b)
	p.until(func() bool { return p.a.ended && p.b.ended })
	require.Equal(t, results{nil, nil}, *got)
}
