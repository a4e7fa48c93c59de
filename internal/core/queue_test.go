package core

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOrderHoldsThroughGrowthAndWrapping(t *testing.T) {
	var q Queue[int]
	random, pushed, popped := rand.New(rand.NewPCG(1, 1)), 0, 0
	for range 5000 {
		if q.Len() > 0 && random.IntN(5) < 2 {
			require.Equal(t, pushed-1, *q.At(q.Len() - 1))
			require.Equal(t, popped, q.Pop())
			popped++
		} else {
			q.Push(pushed)
			pushed++
		}
		require.Equal(t, pushed-popped, q.Len())
	}
}
