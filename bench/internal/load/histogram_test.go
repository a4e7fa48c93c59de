package load

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBucketsCoverEveryTime(t *testing.T) {
	last := time.Duration(-1)
	for bucket := range buckets {
		least, most := bounds(bucket)
		require.Equal(t, last+1, least)
		require.Equal(t, []int{bucket, bucket}, []int{bucketOf(least), bucketOf(most)})
		last = most
	}
	assert.EqualValues(t, math.MaxInt64, last)
}

func TestPercentilesAreNeverLowAndUnderOnePercentHigh(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var halves [2]Histogram
	times := make([]time.Duration, 2000)
	for i := range times {
		times[i] = time.Duration(random.Int64N(1 << random.IntN(45)))
		halves[i%2].Add(times[i], 1)
	}
	slices.Sort(times)
	h := &halves[0]
	h.Merge(&halves[1])
	for _, permille := range []int{1, 100, 500, 900, 990, 999} {
		exact := times[2*permille-1]
		assert.GreaterOrEqual(t, h.Percentile(permille), exact)
		assert.LessOrEqual(t, h.Percentile(permille), exact+exact/100)
	}
	assert.Equal(t, slices.Max(times), h.Percentile(1000))
	assert.Zero(t, new(Histogram).Percentile(500))
}
