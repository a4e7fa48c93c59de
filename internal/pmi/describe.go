package pmi

import (
	"fmt"
	"slices"
	"strings"
)

// describeHosts returns the value of PMI_process_mapping for a job whose rank i is on hosts[i].
// Readers repeat a mapping that is shorter than the job, so a long one is cut to its period. If
// that does not fit either, the key must be left out: readers then compare host names.
func describeHosts(hosts []int) (mapping string, fits bool) {
	mapping = vectorOf(hosts)
	if len(mapping) >= valueMax {
		mapping = vectorOf(hosts[:period(hosts)])
	}
	return mapping, len(mapping) < valueMax
}

// vectorOf writes blocks of (first host, consecutive hosts, ranks on each).
func vectorOf(hosts []int) string {
	var text strings.Builder
	text.WriteString("(vector")
	for len(hosts) > 0 {
		first, each, count := hosts[0], leadingRun(hosts), 0
		for len(hosts) > 0 && hosts[0] == first+count && leadingRun(hosts) == each {
			hosts = hosts[each:]
			count++
		}
		fmt.Fprintf(&text, ",(%d,%d,%d)", first, count, each)
	}
	return text.String() + ")"
}

func leadingRun(hosts []int) int {
	if n := slices.IndexFunc(hosts, func(host int) bool { return host != hosts[0] }); n >= 0 {
		return n
	}
	return len(hosts)
}

// period returns the length of the shortest prefix that gives hosts when repeated.
func period(hosts []int) int {
	n := 1
	for !slices.Equal(hosts[n:], hosts[:len(hosts)-n]) {
		n++
	}
	return n
}
