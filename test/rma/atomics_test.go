package rma_test

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWhatAtomicsReturn(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		j := s.start(t, 3)
		windows := j.windows(16)
		const high = 0x0102030405060708
		for target, w := range windows {
			var olds []uint64
			note := func(old uint64, err error) {
				require.NoError(t, err)
				olds = append(olds, old)
			}
			note(windows[0].FetchAdd(j.ctx, target, 8, high))
			note(windows[0].CompareSwap(j.ctx, target, 8, 1, 2))
			note(windows[0].CompareSwap(j.ctx, target, 8, high, 0))
			note(windows[0].FetchAdd(j.ctx, target, 8, ^uint64(1)))
			assert.Equal(t, []uint64{0, high, high, 0}, olds)
			assert.Equal(t, binary.NativeEndian.AppendUint64(make([]byte, 8), ^uint64(1)), w.Local())
		}
	})
}

// The last ranks start first, so that over RDMA they hold leases when the others join in.
func TestACounterGivesEachNumberOnce(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		const ranks, goroutines = 4, 2
		j, each := s.start(t, ranks), scale(300)
		windows := j.windows(8)
		var mu sync.Mutex
		var numbers []uint64
		take := func(rank, count int) error {
			for range count {
				old, err := windows[rank].FetchAdd(j.ctx, 0, 0, 1)
				if err != nil {
					return err
				}
				mu.Lock()
				numbers = append(numbers, old)
				mu.Unlock()
			}
			return nil
		}
		require.NoError(t, cmp.Or(take(3, 2), take(2, 2)))
		j.each(func(rank int) error {
			errs := make([]error, goroutines)
			var takers sync.WaitGroup
			for i := range errs {
				takers.Go(func() { errs[i] = take(rank, each) })
			}
			takers.Wait()
			return errors.Join(errs...)
		})
		require.Len(t, numbers, ranks*goroutines*each+4)
		slices.Sort(numbers)
		for i, number := range numbers {
			require.EqualValues(t, i, number)
		}
	})
}

// The lock guards a word at another rank, and a variable that the race detector watches.
func TestALockExcludes(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		const ranks = 3
		j, each := s.start(t, ranks), scale(60)
		windows := j.windows(16)
		entries := 0
		j.each(func(rank int) error {
			w, me, word := windows[rank], uint64(rank+1), make([]byte, 8)
			for done := 0; done < each; runtime.Gosched() {
				holder, err := w.CompareSwap(j.ctx, 0, 0, 0, me)
				if err := cmp.Or(err, j.ctx.Err()); err != nil {
					return err
				} else if holder != 0 {
					continue
				}
				entries, done = entries+1, done+1
				getErr := j.wait(w.Get(2, 8, word))
				putErr := j.wait(w.Put(2, 8, binary.NativeEndian.AppendUint64(nil, binary.NativeEndian.Uint64(word)+1)))
				holder, err = w.CompareSwap(j.ctx, 0, 0, me, 0)
				if err := cmp.Or(getErr, putErr, err); err != nil {
					return err
				}
				assert.Equal(t, me, holder)
			}
			return nil
		})
		assert.Equal(t, ranks*each, entries)
		assert.EqualValues(t, ranks*each, binary.NativeEndian.Uint64(windows[2].Local()[8:]))
	})
}

// endsOnceAsked lets a call begin, and has ended by the time that it waits.
type endsOnceAsked struct {
	context.Context
	cancel context.CancelFunc
}

func (c endsOnceAsked) Err() error {
	defer c.cancel()
	return c.Context.Err()
}

func TestAnAtomicThatReturnsItsContextsErrorHadNoEffect(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		j := s.start(t, 4)
		windows := j.windows(8)
		var done uint64
		for range 20 { // ranks 0 and 3 have not met, so the first can be withdrawn
			ctx, cancel := context.WithCancel(j.ctx)
			if _, err := windows[3].FetchAdd(endsOnceAsked{ctx, cancel}, 0, 0, 1); err == nil {
				done++
			} else {
				require.ErrorIs(t, err, context.Canceled)
			}
		}
		total, err := windows[3].FetchAdd(j.ctx, 0, 0, 0)
		require.NoError(t, err)
		assert.Equal(t, done, total)
	})
}

// Else a loop that waits for a lock, whose holder has died, would never end.
func TestAnAtomicDoesNotStartOnceItsContextHasEnded(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		j := s.start(t, 2)
		w := j.windows(8)[1]
		for rank := range 2 {
			_, err := w.FetchAdd(j.ctx, rank, 0, 1)
			require.NoError(t, err)
			_, err = w.CompareSwap(ended, rank, 0, 1, 2)
			assert.ErrorIs(t, err, ended.Err())
			old, err := w.FetchAdd(j.ctx, rank, 0, 0)
			require.NoError(t, err)
			assert.EqualValues(t, 1, old)
		}
	})
}
