package bench

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/volley/volley/bench/internal/load"
	"github.com/volley/volley/bench/report"
	"github.com/volley/volley/internal/plain"
)

var callPercentiles = []struct {
	name     string
	permille int
}{{"50", 500}, {"90", 900}, {"99", 990}, {"99.9", 999}}

// achievedShare is the part of the asked rate that counts as achieving it.
const achievedShare = 0.99

func mergeCalls(byRank []callOutcome) callOutcome {
	total := callOutcome{Result: new(load.Result)}
	for _, o := range byRank {
		total.Merge(o.Result)
		total.Warmup += o.Warmup
		total.Transports = append(total.Transports, o.Transports...)
	}
	slices.Sort(total.Transports)
	total.Transports = slices.Compact(total.Transports)
	return total
}

// failures may hold a server's words.
func (o callOutcome) failures() string {
	return fmt.Sprintf("%d of %d calls failed; the first: %.300s", o.Failed, o.Latency.Total, plain.Text(o.Error))
}

func (c *calls) layout(callingRanks int) report.Layout {
	l := report.Layout{
		Title: "Call Latency", Narrow: true,
		Load: report.Load{Rate: c.rate, Callers: callingRanks * c.callers, Duration: c.duration, Timeout: c.timeout, Address: c.dial},
	}
	pace := "closed loop"
	for _, p := range callPercentiles {
		l.Columns = append(l.Columns, report.Column{Name: "p" + p.name, Unit: "us", Heading: "P" + p.name + " (us)"})
	}
	l.Columns = append(l.Columns, report.Column{Name: "max", Unit: "us", Heading: "Max (us)"})
	if c.rate > 0 {
		pace = fmt.Sprintf("%d calls/s, timed from when each is due", c.rate)
		l.Columns = append(l.Columns, report.Column{Name: "lag_p99", Unit: "us", Heading: "Lag P99 (us)"})
	}
	l.Columns = append(l.Columns,
		report.Column{Name: "rate", Unit: "calls/s", Heading: "Rate (calls/s)"},
		report.Column{Name: "failed", Unit: "calls", Heading: "Failed (calls)", Whole: true})
	l.Notes = []string{"Load: " + pace, fmt.Sprintf("Callers: %d", l.Callers), fmt.Sprintf("Duration: %v", c.duration)}
	if c.dial != "" {
		l.Notes = append(l.Notes, "Server: "+plain.Text(c.dial))
	}
	return l
}

// row takes the transports that the run began with.
func (c *calls) row(size int, o callOutcome, transports []string) report.Row {
	micros := func(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
	row := report.Row{
		Size: &size, Iterations: o.Latency.Total, Warmup: o.Warmup, Check: report.Pass,
		Values:     map[string]float64{"max": micros(o.Latency.Max), "rate": o.Rate(), "failed": float64(o.Failed)},
		RateMissed: o.Rate() < achievedShare*float64(c.rate),
	}
	for _, p := range callPercentiles {
		row.Values["p"+p.name] = micros(o.Latency.Percentile(p.permille))
	}
	if c.rate > 0 {
		row.Values["lag_p99"] = micros(o.Lag.Percentile(990))
	}
	if o.Wrong != "" {
		row.Check = report.Fail
	}
	warn := func(text string) { row.Warnings = append(row.Warnings, "at "+report.SizeText(size)+", "+text) }
	if row.RateMissed {
		warn(fmt.Sprintf("the rate was not achieved: %.0f of %d calls/s", o.Rate(), c.rate))
	}
	if o.Failed > 0 {
		warn(o.failures())
	}
	if len(o.Transports) > 0 && !slices.Equal(o.Transports, transports) {
		warn("the calls ended over " + strings.Join(o.Transports, ", "))
	}
	return row
}
