package coll_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/volley/volley"
)

func TestManyPendingSumsAreKeptApart(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		for _, n := range []int{1, 2, 3, 5} {
			j := s.start(t, n)
			j.each(func(rank int) error {
				values, requests := make([][]int, 200), make([]volley.Request, 200)
				for i := range values {
					values[i] = []int{i * (rank + 1)}
					requests[i] = volley.Iallreduce(j.world(rank), values[i], values[i], volley.Sum)
				}
				if err := j.world(rank).Barrier(j.ctx); err != nil {
					return err
				}
				err := volley.WaitAll(j.ctx, requests)
				for i := range values {
					assert.Equal(t, i*n*(n+1)/2, values[i][0])
				}
				return err
			})
		}
	})
}
