package bench

import (
	"fmt"
	"math"

	"github.com/volley/volley/bench/report"
	"github.com/volley/volley/internal/plain"
	"github.com/volley/volley/service"
)

func (t *throughput) layout(logSize, subscribers int) report.Layout {
	l := report.Layout{
		Title: "Topic Throughput", Narrow: true,
		Load: report.Load{Duration: t.duration, Timeout: t.timeout, Address: t.dial},
		Columns: []report.Column{
			{Name: "rate", Unit: "messages/s", Heading: "Rate (messages/s)"},
			{Name: "bandwidth", Unit: "MB/s", Heading: "Bandwidth (MB/s)"},
			{Name: "missed", Unit: "%", Heading: "Missed (%)"},
			{Name: "publish", Unit: "ns", Heading: "Publish (ns)"},
		},
	}
	t.describe(&l, logSize, subscribers)
	l.Notes = append(l.Notes, fmt.Sprintf("Duration: %v", t.duration))
	if t.dial != "" {
		l.Notes = append(l.Notes, "Server: "+plain.Text(t.dial))
	}
	return l
}

func (t *throughput) row(size int, warmup, timed burstOutcome) report.Row {
	rate, missed := math.Inf(1), 0
	for _, r := range timed.readings {
		// A rank that was slow to leave the barrier started its clock after the publisher had.
		rate = min(rate, float64(r.Received)/max(r.Elapsed, timed.elapsed).Seconds())
		missed += max(timed.published-r.Received, 0)
	}
	published := float64(max(timed.published, 1)) // it is less only after a fault
	row := report.Row{
		Size: &size, Iterations: timed.published, Warmup: warmup.published, Check: report.Pass,
		Values: map[string]float64{
			"rate": rate, "bandwidth": rate * float64(size) / 1e6,
			"missed":  100 * float64(missed) / published / float64(len(timed.readings)),
			"publish": float64(timed.elapsed.Nanoseconds()) / published,
		},
	}
	if warmup.fault != "" || timed.fault != "" {
		row.Check = report.Fail
	}
	if missed > 0 && t.policy == service.Reliable {
		row.Warnings = []string{fmt.Sprintf("at %s, reliable subscribers missed %d messages", report.SizeText(size), missed)}
	}
	return row
}
