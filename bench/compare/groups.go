package main

import (
	"fmt"

	"github.com/volley/volley/bench/report"
)

// A group is the cases that one job measures.
type group struct {
	name      string
	ranks     int
	transport string
	bindTo    string // "core" or "none"
	cases     []testCase
}

// A testCase is a test of the ranks' programs. n is a size in bytes, except that it is the depth of
// the queue for match, the number of threads for threads, and that of ranks for launch.
type testCase struct {
	test string
	n    int
}

func (c testCase) String() string { return fmt.Sprintf("%s:%d", c.test, c.n) }

// column says what the case's figure is.
func (c testCase) column() report.Column {
	switch c.test {
	case "bw":
		return report.Column{Name: "bandwidth", Unit: "MB/s"}
	case "rate", "threads":
		return report.Column{Name: "rate", Unit: "M/s"}
	case "launch":
		return report.Column{Name: "time", Unit: "s"}
	}
	return report.Column{Name: "latency", Unit: "us"}
}

func (c testCase) moreIsBetter() bool { return c.column().Unit == "MB/s" || c.column().Unit == "M/s" }

func (c testCase) hasSize() bool {
	return c.test != "match" && c.test != "threads" && c.test != "launch" && c.test != "barrier"
}

const kib, mib = 1 << 10, 1 << 20

var groups = []group{
	{"shm", 2, "shm", "core", []testCase{
		{"latency", 8}, {"latency", 256}, {"latency", 4 * kib}, {"latency", 64 * kib}, {"latency", mib},
		{"echo", 64 * kib}, {"echo", mib}, {"rate", 8}, {"bw", 64 * kib}, {"bw", mib}, {"match", 4 * kib},
	}},
	{"alloc", 2, "shm", "core", []testCase{{"latency+alloc", 64 * kib}, {"latency+alloc", mib}}},
	{"tcp", 2, "tcp", "core", []testCase{{"latency", 8}, {"latency", 64 * kib}, {"rate", 8}, {"bw", mib}}},
	{"threads", 2, "shm", "none", []testCase{{"threads", 1}, {"threads", 64}}},
	{"coll", 2, "shm", "core", []testCase{{"barrier", 0}, {"allreduce", 8}, {"allreduce", mib}}},
	{"crowded", 8, "shm", "none", []testCase{{"barrier", 0}, {"allreduce", 8}, {"alltoall", kib}}},
	{"launch", 64, "shm", "none", []testCase{{"launch", 64}}},
	{"shm-sizes", 2, "shm", "core", everySize("latency", "bw")},
	{"tcp-sizes", 2, "tcp", "core", everySize("latency", "bw")},
}

func everySize(tests ...string) (cases []testCase) {
	for _, test := range tests {
		for size := 1; size <= 4*mib; size *= 2 {
			cases = append(cases, testCase{test, size})
		}
	}
	return cases
}
