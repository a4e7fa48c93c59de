package bench

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/volley/volley/bench/report"
)

var percentiles = []struct {
	name     string
	permille int
}{{"50", 500}, {"99", 990}, {"99.9", 999}}

// percentile returns the nearest-rank percentile of sorted times. permille is in thousandths.
func percentile(sorted []time.Duration, permille int) time.Duration {
	return sorted[(len(sorted)*permille+999)/1000-1]
}

// merge adds up outcomes.
func merge(outcomes []outcome) (total outcome) {
	for _, o := range outcomes {
		total.Elapsed += o.Elapsed
		total.Samples = append(total.Samples, o.Samples...)
	}
	total.Fault = firstFault(outcomes)
	return total
}

func firstFault(outcomes []outcome) (fault string) {
	for _, o := range outcomes {
		fault = cmp.Or(fault, o.Fault)
	}
	return fault
}

func verdict(checked bool, outcomes []outcome) report.Verdict {
	switch {
	case firstFault(outcomes) != "":
		return report.Fail
	case checked:
		return report.Pass
	}
	return ""
}

func tailColumns(unit, heading string) (columns []report.Column) {
	for _, p := range percentiles {
		columns = append(columns, report.Column{Name: "p" + p.name, Unit: unit, Heading: "P" + p.name + " Tail " + heading})
	}
	return columns
}

// addTail sorts samples, and adds the figure of each percentile to row.
func addTail(row report.Row, prefix string, samples []time.Duration, figure func(seconds float64) float64) {
	slices.Sort(samples)
	for _, p := range percentiles {
		row.Values[prefix+"p"+p.name] = figure(percentile(samples, p.permille).Seconds())
	}
}

func (s *sweep) layout(pairs int) report.Layout {
	l := report.Layout{Title: s.title, Alloc: s.alloc, Columns: []report.Column{{Name: "latency", Unit: "us", Heading: "Latency (us)"}}}
	tailHeading := "Lat(us)"
	if s.traffic.windowed {
		l.Window, tailHeading = s.window, "BW(MB/s)"
		l.Columns = []report.Column{{Name: "bandwidth", Unit: "MB/s", Heading: "Bandwidth (MB/s)"}}
	}
	if s.hasRate() {
		l.Notes = []string{fmt.Sprintf("[ pairs: %d ] [ window size: %d ]", pairs, s.window)}
		l.Columns[0].Heading = "MB/s"
		l.Columns = append(l.Columns, report.Column{Name: "rate", Unit: "messages/s", Heading: "Messages/s"})
	}
	if s.threaded {
		l.Senders, l.Receivers = s.threadCounts.senders, s.threadCounts.receivers
		l.Notes = []string{
			fmt.Sprintf("Number of Sender threads: %d", l.Senders),
			fmt.Sprintf("Number of Receiver threads: %d", l.Receivers),
		}
	}
	if s.tail {
		l.Columns = append(l.Columns, tailColumns(l.Columns[0].Unit, tailHeading)...)
	}
	if s.socket {
		l.Columns = append(l.Columns, report.Column{Name: "socket", Unit: "us", Heading: "Socket (us)"})
		for _, p := range percentiles {
			if s.tail {
				l.Columns = append(l.Columns, report.Column{Name: "socket_p" + p.name, Unit: "us", Heading: "Socket P" + p.name + " (us)"})
			}
		}
	}
	return l
}

func (s *sweep) hasRate() bool { return s.traffic.windowed && s.manyPairs }

// row turns the sum of the leaders' times into figures.
func (s *sweep) row(size int, byRank []outcome) report.Row {
	pairs := len(byRank) / 2
	total := merge(byRank[:pairs])
	messages := float64(pairs * s.window) // in one iteration of the whole job
	if s.traffic.duplex {
		messages *= 2
	}
	trips := 2.0
	if s.traffic.accessKind != twoSided {
		trips = 1
	}
	name, figure := "latency", func(seconds float64) float64 { return seconds * 1e6 / trips }
	if s.traffic.windowed {
		name, figure = "bandwidth", func(seconds float64) float64 { return messages * float64(size) / 1e6 / seconds }
	}

	r := s.roundsFor(size)
	mean := total.Elapsed.Seconds() / float64(pairs*r.timed)
	row := report.Row{Size: &size, Iterations: r.timed, Warmup: r.warmup, Values: map[string]float64{name: figure(mean)}}
	if s.hasRate() {
		row.Values["rate"] = messages / mean
	}
	if s.tail {
		addTail(row, "", total.Samples, figure)
	}
	if socket := byRank[0].Socket; socket != nil {
		row.Values["socket"] = figure(socket.Elapsed.Seconds() / float64(r.timed))
		if s.tail {
			addTail(row, "socket_", socket.Samples, figure)
		}
	}
	row.Check = verdict(s.check, byRank)
	return row
}
