package conformance

import (
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/btl"
)

func (e *end) streamUntilRefused() (taken []*transfer) {
	for range 32 {
		if t := e.stream(btl.MaxStream); t != nil {
			taken = append(taken, t)
		}
	}
	return taken
}

func requireArrived(r *rig, streams []*transfer) {
	r.Helper()
	for _, t := range streams {
		require.NoError(r, t.err)
		require.True(r, t.completed && t.arrived, "a stream of %d bytes was lost", len(t.want))
	}
}

// streamAll sends streams between frames, from each of some ends at the same time.
func (r *rig) streamAll(sizes []int, ends ...*end) {
	r.Helper()
	taken := make([][]*transfer, len(ends))
	r.until("streams to be taken, completed and placed", func() bool {
		done := true
		for i, e := range ends {
			for len(taken[i]) < len(sizes) {
				t := e.stream(sizes[len(taken[i])])
				if t == nil {
					break
				}
				taken[i] = append(taken[i], t)
				e.send(1 + len(t.want)%e.limits.MaxFrame)
			}
			pending := func(t *transfer) bool { return t.err == nil && (!t.completed || !t.arrived) }
			done = done && len(taken[i]) == len(sizes) && e.far.caughtUp() && !slices.ContainsFunc(taken[i], pending)
		}
		return done
	})
	requireArrived(r, slices.Concat(taken...))
}

func checkStreamer(r *rig) {
	near, far := r.link()
	offers[btl.Streamer](near)
	sizes := []int{1}
	for size := 4; size < btl.MaxStream; size *= 2 {
		sizes = append(sizes, size-1, size, size+1)
	}
	for _, size := range sizes {
		r.settle(r.nodes...)
		r.streamAll([]int{size}, near)
	}
	r.streamAll(slices.Concat(sizes, slices.Repeat([]int{btl.MaxStream}, 20), sizes), near, far)
}

func checkStreamAbort(r *rig) {
	for _, senderAborts := range []bool{true, false} {
		near, far := r.link()
		offers[btl.Streamer](near)
		require.NotEmpty(r, near.streamUntilRefused(), "an idle link takes no stream")
		far.node.poll(true)
		far.node.phase = sweeping
		if !senderAborts {
			near, far = far, near
		}
		near.abort()
		r.requireBroken(near, far)
	}
}

func checkPlaceError(r *rig) {
	near, far := r.link()
	offers[btl.Streamer](near)
	far.reject = errRejected
	far.expectBreak()
	near.streamUntilRefused()
	r.requireBroken(far, near)
	require.ErrorIs(r, far.err, errRejected)
}

// startGet exposes a copy of want at the far end, and has near read the first size bytes. It skips
// the check if the link declines, as it may.
func (r *rig) startGet(near *end, want []byte, size int) (t *transfer, key []byte) {
	r.Helper()
	getter := offers[btl.Getter](near.far)
	source, dst := slices.Clone(want), make([]byte, size+guardSize)[:size]
	const before = "before"
	near.far.node.locked(func() { key = getter.Expose([]byte(before), source) })
	require.Equal(r, before, string(key[:min(len(key), len(before))]), "Expose must append")
	key = key[len(before):]
	require.LessOrEqual(r, len(key), btl.MaxKey, "the key's length")
	if len(key) > 0 {
		t = near.get(dst, key)
	}
	if t == nil {
		r.finish()
		r.Skip("the link declines to read its peer's memory")
		return nil, nil
	}
	t.want, t.exposed, t.target = want[:size], source, dst
	return t, key
}

func checkGetter(r *rig) {
	near, far := r.link()
	for i, sizes := range [][2]int{{1, 1}, {4097, 4097}, {100_000, 60_001}, {btl.MaxStream, btl.MaxStream}, {5<<20 + 3, 5<<20 + 3}} {
		r.settle(r.nodes...)
		t, key := r.startGet(near, pattern(i, sizes[0]), sizes[1])
		r.until("a Get to complete", func() bool { return t.completed })
		far.node.locked(func() { far.link.(btl.Getter).Conceal(key) })
		if t.err != nil {
			r.exchange([]int{8}, near, far)
			r.finish()
			r.Skipf("the link cannot read its peer's memory: %v", t.err)
		}
		require.True(r, holds(t.target, t.want), "a Get of %d bytes did not read what was exposed", len(t.want))
		near, far = far, near
	}
	if t := near.get(make([]byte, 1), nil); t != nil {
		r.until("a Get with no key to complete", func() bool { return t.completed })
		require.Error(r, t.err, "a Get with no key")
	}
}

func checkGetOverlapsEnd(r *rig) {
	const size = 16 << 20
	near, far := r.link()
	t, _ := r.startGet(near, pattern(0, size), size)
	far.abort()
	r.until("Ended", func() bool {
		r.settle(far.node)
		return far.ended
	})
	clear(t.exposed)
	r.requireBroken(far, near)
	require.True(r, t.err != nil || holds(t.target, t.want), "a Get read a buffer after its link had ended, and succeeded")
}

// checkJobOverlapsEnd has the far end abort while its jobs, which may write to a Get's buffer, have yet to run.
func checkJobOverlapsEnd(r *rig) {
	const size = 2 << 20
	near, far := r.link()
	t, _ := r.startGet(near, pattern(0, size), size)
	far.node.locked(func() { far.node.pollOnce(true) })
	far.abort()
	r.settle(near.node)
	returned := t.completed
	clear(t.target)
	far.node.poll(true)
	far.node.phase = sweeping
	r.requireBroken(far, near)
	require.True(r, !returned || holds(t.target, make([]byte, size)), "a Get's buffer was written after its Complete")
}
