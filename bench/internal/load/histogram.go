package load

import (
	"math/bits"
	"time"
)

// A Histogram splits each power of two into 1<<precision buckets.
const (
	precision = 7
	buckets   = (64 - precision) << precision
)

// A Histogram counts times in a fixed space. A bucket is narrower than 1% of the times in it. The zero value is empty.
type Histogram struct {
	Counts [buckets]int
	Total  int
	Max    time.Duration
}

func bucketOf(d time.Duration) int {
	shift := max(bits.Len64(uint64(d))-precision-1, 0)
	return shift<<precision + int(d>>shift)
}

// bounds returns the least and the greatest time in a bucket.
func bounds(bucket int) (least, most time.Duration) {
	shift := max(bucket>>precision-1, 0)
	least = time.Duration(bucket-shift<<precision) << shift
	return least, least + (1<<shift - 1)
}

// Add counts d, which must not be negative, n times.
func (h *Histogram) Add(d time.Duration, n int) {
	h.Counts[bucketOf(d)] += n
	h.Total += n
	h.Max = max(h.Max, d)
}

// Merge adds all of other's times.
func (h *Histogram) Merge(other *Histogram) {
	for bucket, n := range &other.Counts {
		h.Counts[bucket] += n
	}
	h.Total += other.Total
	h.Max = max(h.Max, other.Max)
}

// Percentile returns the nearest-rank percentile, rounded up to the end of its bucket but not past Max. permille is in
// thousandths. An empty Histogram returns 0.
func (h *Histogram) Percentile(permille int) time.Duration {
	rank := (h.Total*permille + 999) / 1000
	for bucket, n := range &h.Counts {
		rank -= n
		if rank <= 0 {
			_, most := bounds(bucket)
			return min(most, h.Max)
		}
	}
	return h.Max
}
