package ft

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/core"
)

func TestHandlersRunInOrderAndNotAfterRemoval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var h handlers
		var calls []int
		resume := make(chan struct{})
		h.add(func(name core.Name) {
			calls = append(calls, name.Rank)
			<-resume
		})
		remove := h.add(func(core.Name) { t.Error("a removed handler was called") })
		for rank := range 3 {
			h.call(core.Name{Rank: rank})
		}
		synctest.Wait()
		require.Equal(t, []int{0}, calls)
		remove()
		close(resume)
		synctest.Wait()
		require.Equal(t, []int{0, 1, 2}, calls)
	})
}
