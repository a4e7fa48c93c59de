package bench

import (
	"cmp"
	"fmt"

	"github.com/volley/volley/bench/report"
)

// merge adds up outcomes.
func merge(outcomes []outcome) (total outcome) {
	for _, o := range outcomes {
		total.Elapsed += o.Elapsed
		total.Pure += o.Pure
		total.Phases.add(o.Phases)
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

func (s *sweep) layout(pairs int) report.Layout {
	l := report.Layout{Title: s.title, Alloc: s.alloc, Columns: []report.Column{{Name: "latency", Unit: "us", Heading: "Latency (us)"}}}
	tailHeading := "Tail Lat(us)"
	if s.traffic.windowed {
		// OSU's "P99 Tail BW" is that of a fast window, and this that of a slow one.
		l.Window, tailHeading = s.window, "Slow BW(MB/s)"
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
	l.Columns = append(l.Columns, s.tail.columns(l.Columns[0].Unit, tailHeading)...)
	if s.socket {
		l.Columns = append(l.Columns, report.Column{Name: "socket", Unit: "us", Heading: "Socket (us)"})
		for _, c := range s.tail.columns("us", "(us)") {
			l.Columns = append(l.Columns, report.Column{Name: "socket_" + c.Name, Unit: c.Unit, Heading: "Socket " + c.Heading})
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
	s.tail.addTo(row, "", total.Samples, figure)
	if socket := byRank[0].Socket; socket != nil {
		row.Values["socket"] = figure(socket.Elapsed.Seconds() / float64(r.timed))
		s.tail.addTo(row, "socket_", socket.Samples, figure)
	}
	row.Check = verdict(s.check, byRank)
	return row
}
