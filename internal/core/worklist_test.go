package core

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWorkThroughReachesWhatIsAddedMeanwhile(t *testing.T) {
	list := []int{1, 2, 3}
	var seen []int
	WorkThrough(&list, func(n int) bool {
		seen = append(seen, n)
		if n == 2 {
			list = append(list, 4, 5)
		}
		return n%2 == 1
	})
	assert.Equal(t, []int{1, 2, 3, 4, 5}, seen)
	assert.Equal(t, []int{1, 3, 5}, list)
	assert.Equal(t, []int{0, 0}, list[3:5], "what is dropped is not kept alive")
}
