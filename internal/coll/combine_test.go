package coll_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/coll"
)

func Sum[T any](acc, in []T) { copy(acc, in) }

func TestOnlyBuiltInOperationsAreTakenToCommute(t *testing.T) {
	for _, op := range []volley.Op[int]{volley.Sum[int], volley.Min[int], volley.Max[int], volley.And[int], volley.Or[int], volley.Xor[int]} {
		assert.True(t, coll.Commutes(op))
		assert.Zero(t, testing.AllocsPerRun(10, func() { coll.Commutes(func(acc, in []int) { op(acc, in) }) }))
		assert.False(t, coll.Commutes(Sum[int]), "a namesake")
		assert.False(t, coll.Commutes(func(acc, in []int) { op(acc, in) }))
	}
	assert.True(t, coll.Commutes(volley.Sum[float64]))
	assert.True(t, coll.Commutes(volley.Sum[complex64]))
	assert.False(t, coll.Commutes(volley.Prod[complex128]))
}
