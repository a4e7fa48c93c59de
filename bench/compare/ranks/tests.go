package main

// A test is one round, which every rank runs equally often, and the figure for the seconds that it took.
type test struct {
	round  func(n int)
	figure func(seconds, n float64) float64
}

// The figures are in µs, in millions of messages a second, or in MB/s.

func oneWay(s, _ float64) float64     { return s / 2 * 1e6 }
func whole(s, _ float64) float64      { return s * 1e6 }
func each(s, n float64) float64       { return s / n * 1e6 }
func messages(s, _ float64) float64   { return window / s / 1e6 }
func megabytes(s, n float64) float64  { return n * window / s / 1e6 }
func roundTrips(s, n float64) float64 { return 2 * n * threadTrips / s / 1e6 }

var tests = map[string]test{
	"latency": {latency, oneWay}, "echo": {echo, oneWay}, "anysource": {anySource, oneWay}, "posted": {posted, oneWay},
	"probe": {probe, oneWay}, "ssend": {ssend, oneWay}, "fresh": {fresh, oneWay}, "swap": {swap, whole},
	"bw": {stream, megabytes}, "bibw": {bothWays, megabytes}, "rate": {stream, messages}, "flow": {flow, messages},
	"mixed": {mixed, messages}, "match": {match, each}, "early": {early, each}, "threads": {threads, roundTrips},
	"barrier": {barrier, whole}, "allreduce": {allreduce, whole}, "alltoall": {alltoall, whole},
	"bcast": {bcast, whole}, "allgather": {allgather, whole}, "reduce": {reduce, whole}, "halo": {halo, whole},
}
