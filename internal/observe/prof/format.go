// Package prof writes and reads the files of Open MPI's monitoring. Each holds what one rank has sent, in
// fields that tabs separate:
//
//	# POINT TO POINT
//	E  from  to  N bytes  M msgs sent  sizes     the program's messages
//	I  from  to  N bytes  M msgs sent  [sizes]   those of collectives
//	# OSC
//	S  from  to  N bytes  M msgs sent            sent by one-sided access; R is what was fetched
//	# COLLECTIVES
//	C  from  to  N bytes  M msgs sent            what collectives were asked to move, by whatever route
//	D  name  procs: ranks                        a communicator, whose sums follow
//	O2A  from  N bytes  M msgs sent              and likewise A2O and A2A
//
// The sizes are 66 counts between commas. They cover both E and I, and are on the first of the two.
package prof

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/volley/volley/internal/core"
)

const sizeClasses = 66

// Format returns the file for what self has sent. Only its first section has lines.
func Format(self core.Name, user, collective map[core.Name]core.Traffic) []byte {
	text := []byte("# POINT TO POINT\n")
	var otherJobs []byte
	section := func(letter, kind string, traffic, unlisted map[core.Name]core.Traffic, sized func(core.Name) bool) {
		for _, peer := range slices.SortedFunc(maps.Keys(traffic), core.CompareNames) {
			switch t := traffic[peer]; {
			case t.Messages == 0:
			case peer.Job != self.Job: // worded differently, because Open MPI's scripts would match a data line even inside a comment
				otherJobs = fmt.Appendf(otherJobs, "# to %v of another job: %d %s messages, %d bytes\n", peer, t.Messages, kind, t.Bytes)
			default:
				text = fmt.Appendf(text, "%s\t%d\t%d\t%d bytes\t%d msgs sent", letter, self.Rank, peer.Rank, t.Bytes, t.Messages)
				if sized(peer) {
					text = appendSizes(text, t.Sizes, unlisted[peer].Sizes)
				}
				text = append(text, '\n')
			}
		}
	}
	section("E", "user", user, collective, func(core.Name) bool { return true })
	section("I", "collective", collective, nil, func(peer core.Name) bool { return user[peer].Messages == 0 })
	return append(append(text, "# OSC\n# COLLECTIVES\n"...), otherJobs...)
}

func appendSizes(text []byte, histograms ...[]uint64) []byte {
	separator := byte('\t')
	for class := range sizeClasses {
		var sum uint64
		for _, sizes := range histograms {
			if class < len(sizes) {
				sum += sizes[class]
			}
		}
		text, separator = strconv.AppendUint(append(text, separator), sum, 10), ','
	}
	return text
}

// AppendCalls adds a comment for each method that has been served, and each address that has been called.
func AppendCalls(text []byte, totals core.CallTotals) []byte {
	section := func(verb string, all map[string]core.CallStats) {
		for _, name := range slices.Sorted(maps.Keys(all)) {
			if c := all[name]; c.Calls > 0 {
				text = fmt.Appendf(text, "# %s %q: %d calls, %d failed, %d request bytes, %d reply bytes\n", verb, name, c.Calls, c.Failed, c.RequestBytes, c.ReplyBytes)
			}
		}
	}
	section("served", totals.Served)
	section("called", totals.Made)
	return text
}
