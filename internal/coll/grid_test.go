package coll

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFillDims(t *testing.T) {
	for _, c := range []struct {
		size       int
		dims, want []int
	}{
		{1, nil, nil},
		{1, []int{0, 1, 0}, []int{1, 1, 1}},
		{7, []int{0, 0}, []int{7, 1}},
		{6, []int{2, 3}, []int{2, 3}},
		{6, []int{0, 3, 0}, []int{2, 3, 1}},
		{72, []int{0, 0}, []int{9, 8}},
		{144, []int{0, 2, 0}, []int{9, 2, 8}},
		{360, []int{0, 0, 0}, []int{9, 8, 5}},
		{131_071, []int{0, 0, 0}, []int{131_071, 1, 1}},
		{131_072, []int{0, 0, 0}, []int{64, 64, 32}},
		{131_072, make([]int, 10_000), append(slices.Repeat([]int{2}, 17), slices.Repeat([]int{1}, 10_000-17)...)},
	} {
		got, err := fillDims(c.size, c.dims)
		require.NoError(t, err)
		assert.Equal(t, c.want, got, "%d ranks", c.size)
	}
}

// factorizations lists every non-increasing list of count factors of n that are at most limit.
func factorizations(n, count, limit int) (all [][]int) {
	if n == 1 {
		return [][]int{slices.Repeat([]int{1}, count)}
	}
	for first := 2; count > 0 && first <= min(n, limit); first++ {
		if n%first == 0 {
			for _, rest := range factorizations(n/first, count-1, first) {
				all = append(all, append([]int{first}, rest...))
			}
		}
	}
	return all
}

func TestEvenFactorsMatchBruteForce(t *testing.T) {
	check := func(n, count int) {
		want := slices.MinFunc(factorizations(n, count, n), func(a, b []int) int {
			return cmp.Or(cmp.Compare(a[0]-a[count-1], b[0]-b[count-1]), slices.Compare(a, b))
		})
		require.Equal(t, want, evenFactors(n, count), "%d in %d", n, count)
	}
	for n := 1; n <= 1500; n++ {
		for count := 1; count <= 6; count++ {
			check(n, count)
		}
	}
	for _, n := range []int{83_160, 110_880, 120_960, 129_600, 131_040, 131_072} { // these have many factorizations
		for _, count := range []int{2, 3, 4, 5, 8, 11, 18} {
			check(n, count)
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		check(1+random.IntN(131_072), 1+random.IntN(8))
	}
}
