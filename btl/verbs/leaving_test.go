//go:build verbs && linux && cgo

package verbs

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/btl/verbs/internal/wire"
)

type results []error

func (r *results) Complete(err error) { *r = append(*r, err) }

// The sender is out of receive buffers, so the word that its stream was read has to wait.
func TestAStreamThatWasPlacedSucceedsThoughThePeerLeavesAtOnce(t *testing.T) {
	const buffers = 8
	p, got := connectPair(t, fmt.Sprint("verbs_buffers=", buffers)).withCosts(0), new(results)
	require.True(t, p.a.link.Stream(nil, make([]byte, 64<<10), got))
	p.until(func() bool { return p.a.link.out.offered == 1 }, p.a)
	p.until(func() bool { return p.b.link.reads > 0 }, p.b)
	for range buffers {
		p.b.link.stageSend(wire.Update, 0)
	}
	p.until(func() bool { return p.b.placed == 1 }, p.b)
	p.b.link.Shutdown()
	start := time.Now()
	p.until(func() bool { return p.b.ended || time.Since(start) > 300*time.Millisecond }, p.b)
	p.until(func() bool { return p.a.ended && p.b.ended })
	require.Equal(t, results{nil}, *got)
}
