package main

import (
	"fmt"
	"strings"

	"github.com/volley/volley/bench/report"
)

// A testCase is a test of the ranks' programs, and its argument. The test may end in "+VARIANT", which only volley has.
type testCase struct {
	test string
	n    int // a size in bytes, unless the test's title has a place for it
}

var (
	latency   = report.Column{Name: "latency", Unit: "us"}
	bandwidth = report.Column{Name: "bandwidth", Unit: "MB/s"}
	rate      = report.Column{Name: "rate", Unit: "M/s"}
	overlap   = report.Column{Name: "overlap", Unit: "%"}
	jobTime   = report.Column{Name: "time", Unit: "s"} // from outside, with the launch
)

// tests has each test's title and figure.
var tests = map[string]struct {
	title  string
	column report.Column
}{
	"latency":   {"Latency", latency},
	"echo":      {"Echo of what was received", latency},
	"anysource": {"Latency from any source", latency},
	"posted":    {"Latency with the receive posted first", latency},
	"probe":     {"Latency with an unknown length", latency},
	"ssend":     {"Latency of Ssend", latency},
	"fresh":     {"Latency in uncached memory", latency},
	"swap":      {"Sendrecv", latency},
	"bw":        {"Bandwidth", bandwidth},
	"bibw":      {"Bandwidth each way, both at once", bandwidth},
	"rate":      {"Rate", rate},
	"flow":      {"Rate of blocking calls", rate},
	"mixed":     {"Rate of mixed tags and sizes", rate},
	"match":     {"Matching among %d posted receives", latency},
	"early":     {"Matching among %d early messages", latency},
	"threads":   {"Ping-pongs, %d at once", rate},
	"barrier":   {"Barrier", latency},
	"allreduce": {"Allreduce", latency},
	"bcast":     {"Bcast from each rank in turn", latency},
	"reduce":    {"Reduce to each rank in turn", latency},
	"allgather": {"Allgather", latency},
	"alltoall":  {"Alltoall", latency},
	"halo":      {"Compute, then exchange with all", latency},
	"launch":    {"Start and end %d ranks", jobTime},
	"once":      {"Start, one Alltoall, and end", jobTime},

	"ibarrier":           {"Ibarrier and wait", latency},
	"ibarrier-overlap":   {"Ibarrier overlap", overlap},
	"ibcast":             {"Ibcast and wait", latency},
	"ibcast-overlap":     {"Ibcast overlap", overlap},
	"iallreduce":         {"Iallreduce and wait", latency},
	"iallreduce-overlap": {"Iallreduce overlap", overlap},
	"ialltoall":          {"Ialltoall and wait", latency},
	"ialltoall-overlap":  {"Ialltoall overlap", overlap},
}

func (c testCase) String() string { return fmt.Sprintf("%s:%d", c.test, c.n) }

// plain returns the case without its variant, which is what the peers run.
func (c testCase) plain() testCase {
	c.test, _, _ = strings.Cut(c.test, "+")
	return c
}

func (c testCase) column() report.Column { return tests[c.plain().test].column }

func (c testCase) moreIsBetter() bool { return c.column() != latency && c.column() != jobTime }

func (c testCase) hasSize() bool {
	return c.n > 0 && !strings.Contains(tests[c.plain().test].title, "%d")
}

// label names the case in a table, as in "Latency, 8 B (µs)".
func (c testCase) label() string {
	test, variant, _ := strings.Cut(c.test, "+")
	text := strings.Replace(tests[test].title, "%d", fmt.Sprint(c.n), 1)
	if c.hasSize() {
		text += ", " + report.SizeText(c.n)
	}
	if variant != "" {
		text += ", `" + variant + "`"
	}
	return fmt.Sprintf("%s (%s)", text, strings.Replace(c.column().Unit, "us", "µs", 1))
}
