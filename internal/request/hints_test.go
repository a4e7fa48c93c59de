package request

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/progress"
	"github.com/volley/volley/internal/testing/testenv"
)

type owner struct{}

func (owner) Withdraw()                {}
func (owner) Describe(err error) error { return err }
func (owner) Recycle()                 {}

func newEngine(t *testing.T) *progress.Engine {
	params, _, err := param.Resolve()
	require.NoError(t, err)
	engine, err := progress.New(params, 1)
	require.NoError(t, err)
	t.Cleanup(engine.Stop)
	return engine
}

func pendingHandles(engine *progress.Engine, count int) []Handle {
	handles := make([]Handle, count)
	for i := range handles {
		op := &Op{}
		op.Init(engine, owner{})
		handles[i] = op.Handle()
	}
	return handles
}

func finish(h Handle) { h.ifPending(func() { h.op.Finish(nil) }) }

func TestALoopOfWaitAnySearchesOnce(t *testing.T) {
	const count = 5000
	handles, ctx := pendingHandles(newEngine(t), count), testenv.Watchdog(t)
	order := rand.Perm(count)
	last := handles[order[count-1]].op
	for calls, i := range order[:count-100] { // the last few are as quick to search for
		finish(handles[i])
		index, _, err := WaitAny(ctx, handles)
		require.NoError(t, err)
		require.Equal(t, i, index)
		require.Equal(t, count-calls, last.hints.calls)
	}
}

func TestWaitAnyFollowsWhatTheCallerDoesToALongSlice(t *testing.T) {
	engine, other, ctx, random := newEngine(t), newEngine(t), testenv.Watchdog(t), rand.New(rand.NewPCG(1, 1))
	handles := pendingHandles(engine, 4*longestSearched)
	for range 3000 {
		i, j := random.IntN(len(handles)), random.IntN(len(handles))
		switch random.IntN(8) {
		case 0:
			handles[i], handles[j] = handles[j], handles[i]
		case 1:
			handles = append(slices.Delete(handles, j, j+1), pendingHandles(engine, 1)...)
		case 2:
			handles = append(handles[1:], pendingHandles(engine, 1)...)
		case 3:
			handles[i] = Result(core.Status{}, nil)
		case 4:
			handles[i] = pendingHandles(other, 1)[0]
		case 5:
			_, _, err := WaitAny(testenv.Ended(), handles)
			require.ErrorIs(t, err, core.ErrPending)
		}
		finish(handles[i])
		index, _, err := WaitAny(ctx, handles)
		require.NoError(t, err)
		require.Equal(t, i, index)
		require.Zero(t, handles[i])
		handles[i] = pendingHandles(engine, 1)[0]
	}
}

func TestWaitAnyPassesOverNoRequestForEver(t *testing.T) {
	engine, ctx := newEngine(t), testenv.Watchdog(t)
	handles := pendingHandles(engine, 2*longestSearched)
	const busy, unnoticed = 1, 2
	returned := false
	for call := 0; call < 2*len(handles) && !returned; call++ {
		if call == 1 {
			handles[unnoticed] = pendingHandles(engine, 1)[0]
			finish(handles[unnoticed])
		}
		handles[busy] = pendingHandles(engine, 1)[0]
		finish(handles[busy])
		index, _, err := WaitAny(ctx, handles)
		require.NoError(t, err)
		returned = index == unnoticed
	}
	assert.True(t, returned)
}
