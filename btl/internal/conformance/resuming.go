package conformance

import (
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/btl"
)

func checkResumable(r *rig) {
	near, far := r.link()
	if _, ok := near.link.(btl.Resumable); !ok {
		r.finish()
		r.Skip("the transport does not implement this")
	}
	require.GreaterOrEqual(r, near.limits.MaxFrame, btl.MinFrame+btl.MaxHeader, "MaxFrame")
	a, b, rail := near.node, far.node, near.link.(btl.Resumable).Rail()
	for round := range 6 {
		links, dialers := len(a.endsTo(b)), [][]*end{{near}, {far}, {near, far}}[round%3]
		old := []*end{near, far}
		near.expectBreak()
		if round < 3 { // in the others, the link has only stalled
			near.abort()
			r.awaitEnded(old...)
		}
		r.redial(dialers...)
		r.redial(old...)
		r.until("the peer to attach the successor", func() bool { return len(a.endsTo(b)) > links && len(b.endsTo(a)) > links })
		require.Equal(r, []int{links + 1, links + 1}, []int{len(a.endsTo(b)), len(b.endsTo(a))}, "a link has one successor")
		near.abort()
		r.awaitEnded(old...)

		r.introduce(a, b)
		near = a.endsTo(b)[links]
		far = near.far
		for _, e := range []*end{near, far} {
			require.Equal(r, rail, e.link.(btl.Resumable).Rail(), "the successor's Rail")
			require.Equal(r, old[0].limits.MaxFrame, e.limits.MaxFrame, "the successor's MaxFrame")
		}
	}
}

// redial has some ends call Redial at once.
func (r *rig) redial(ends ...*end) {
	r.Helper()
	results := make(chan error, len(ends))
	for _, e := range ends {
		r.calls.Go(func() { results <- e.link.(btl.Resumable).Redial(r.ctx) })
	}
	r.until("Redial to return", func() bool { return len(results) == len(ends) })
	for range ends {
		require.NoError(r, <-results, "Redial")
	}
}

// checkForgottenLink has an end that has missed the goodbye come back to a peer that has forgotten it.
func checkForgottenLink(r *rig) {
	near, far := r.link()
	a, b := near.node, far.node
	forgetter, forgets := b.transport.(btl.Forgetter)
	if _, resumes := near.link.(btl.Resumable); !resumes || !forgets {
		r.finish()
		r.Skip("the transport does not implement this")
	}
	for _, e := range b.allEnds() {
		e.abort()
	}
	r.awaitEnded(slices.Concat(a.allEnds(), b.allEnds())...)
	links := len(b.allEnds())
	b.locked(func() { forgetter.Forget(a.name) })
	r.redial(near)
	successor := a.allEnds()[links]
	r.awaitEnded(successor)
	require.NoError(r, successor.err)
	require.Len(r, b.allEnds(), links, "the old link was taken for a new one")
}
