package sys

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRemotenessCountsTheLocalCPUs(t *testing.T) {
	for _, c := range []struct {
		local   string
		allowed []int
		want    int
	}{
		{"0-3,8", []int{0, 3, 8}, 0},
		{"0-3,8", []int{3, 4}, 1},
		{"0-3,8", []int{4, 7, 9}, 2},
		{"0-3,8", nil, 1},
		{"", []int{0}, 1},
		{"3-0", []int{9}, 1},
		{"0-3,", []int{0}, 1},
		{"0-99999999999", []int{0}, 1},
	} {
		assert.Equal(t, c.want, remoteness(parseCPUList(c.local), c.allowed), "%+v", c)
	}
}

func FuzzParseCPUList(f *testing.F) {
	for _, seed := range []string{"", "7", "0-15,32-47", "3-0", "1--2", "+1", "0-2147483647"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		ranges := parseCPUList(text)
		var items []string
		for _, r := range ranges {
			require.GreaterOrEqual(t, r.first, 0)
			require.LessOrEqual(t, r.first, r.last)
			items = append(items, fmt.Sprintf("%d-%d", r.first, r.last))
		}
		require.Equal(t, ranges, parseCPUList(strings.Join(items, ",")))
	})
}
