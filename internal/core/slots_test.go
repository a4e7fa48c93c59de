package core

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestStaleAndInventedIDsFindNothing(t *testing.T) {
	var table Slots[string]
	stale := table.Add("first")
	table.Remove(stale)
	vacant := stale + 1<<32
	_, found := table.Get(vacant)
	assert.False(t, found)

	fresh := table.Add("second")
	assert.Equal(t, uint32(stale), uint32(fresh), "the slot is reused")
	for _, id := range []uint64{0, stale, vacant, fresh + 1, 1<<64 - 1} {
		_, found := table.Get(id)
		assert.False(t, found, id)
		table.Remove(id)
	}
	assert.Equal(t, []string{"second"}, slices.Collect(table.All()))
	assert.Equal(t, 1, table.Len())
}
