package load

import (
	"cmp"
	"time"
)

// A Result accounts for every call that was due.
type Result struct {
	// Latency has each call's time from when it was due. A failed call counts as the Timeout at least, so that
	// failures never improve a percentile.
	Latency Histogram
	// Lag is the generator's own part in that: the time from when a call was due and its caller free, until it started.
	Lag Histogram

	Elapsed time.Duration // until the last call ended, or the schedule if that is later
	Failed  int           // calls that returned an error or a wrong reply, or never started
	Error   string        // why the first of them failed
	Wrong   string        // what was wrong with the first wrong reply
}

// Rate returns the calls that succeeded, per second.
func (r *Result) Rate() float64 {
	if r.Elapsed == 0 {
		return 0
	}
	return float64(r.Latency.Total-r.Failed) / r.Elapsed.Seconds()
}

// Merge adds the result of a process that ran at the same time.
func (r *Result) Merge(other *Result) {
	r.Latency.Merge(&other.Latency)
	r.Lag.Merge(&other.Lag)
	r.Elapsed = max(r.Elapsed, other.Elapsed)
	r.Failed += other.Failed
	r.Error, r.Wrong = cmp.Or(r.Error, other.Error), cmp.Or(r.Wrong, other.Wrong)
}

func (r *Result) fail(n int, cause error) {
	r.Failed += n
	if r.Error == "" {
		r.Error = cause.Error()
	}
}
