package bench

import (
	"cmp"
	"context"
	"flag"
	"time"

	"github.com/volley/volley"
	"github.com/volley/volley/bench/report"
)

// An overlap measures how much of a non-blocking collective's time a rank can spend on computing. Each size runs twice:
// first with a wait straight after the start, and then with as much computing between the two as that took.
type overlap struct{ collective }

// phases are the parts of an iteration that come before the wait.
type phases struct{ Start, Compute time.Duration }

func (p *phases) add(other phases) {
	p.Start += other.Start
	p.Compute += other.Compute
}

// newOverlap returns the benchmark of start, which is the non-blocking form of o.
func newOverlap(o operation, start func(*member) volley.Request) *overlap {
	o.title = "Non-blocking " + o.title
	o.call = func(ctx context.Context, m *member) error {
		request := start(m)
		if m.work > 0 {
			m.compute()
		}
		_, err := request.Wait(ctx)
		return err
	}
	return &overlap{collective{operation: o}}
}

// compute keeps the CPU busy for m.work. It neither yields nor calls the library.
func (m *member) compute() {
	from := m.clock()
	now := from
	for now-from < m.work {
		now = m.clock()
	}
	m.latest = phases{Start: from - m.began, Compute: now - from}
}

func (o *overlap) declare(flags *flag.FlagSet) {
	o.collective.declare(flags)
	flags.Lookup("f").Usage = "add the times of the call that starts the operation, and of the wait"
}

func (o *overlap) run(ctx context.Context, j *job) error {
	return o.runSizes(ctx, j, o.layout(j.world.Size()), (*member).measureOverlap, o.row)
}

func (m *member) measureOverlap(ctx context.Context, j *job, size int) (outcome, error) {
	m.work = 0
	pure, err := m.measure(ctx, j, size)
	if err != nil {
		return outcome{}, err
	}
	m.work = max(pure.Elapsed/time.Duration(m.roundsFor(size).timed), 1)
	o, err := m.measure(ctx, j, size)
	o.Pure, o.Fault = max(pure.Elapsed, 1), cmp.Or(pure.Fault, o.Fault)
	return o, err
}

func (o *overlap) layout(ranks int) report.Layout {
	columns := []report.Column{
		{Name: "overall", Unit: "us", Heading: "Overall(us)"},
		{Name: "compute", Unit: "us", Heading: "Compute(us)"},
	}
	if o.full {
		columns = append(columns,
			report.Column{Name: "init", Unit: "us", Heading: "Init(us)"},
			report.Column{Name: "wait", Unit: "us", Heading: "Wait(us)"})
	}
	return o.layoutWith(ranks, append(columns,
		report.Column{Name: "pure_comm", Unit: "us", Heading: "Pure Comm.(us)"},
		report.Column{Name: "overlap", Unit: "%", Heading: "Overlap(%)"}))
}

func (o *overlap) row(size int, byRank []outcome) report.Row {
	total := merge(byRank)
	mean := func(sum time.Duration) float64 {
		return sum.Seconds() * 1e6 / float64(o.roundsFor(size).timed*len(byRank))
	}
	exposed := total.Elapsed - total.Phases.Compute
	values := map[string]float64{
		"overall": mean(total.Elapsed), "compute": mean(total.Phases.Compute), "pure_comm": mean(total.Pure),
		"overlap": max(0, 100*(1-float64(exposed)/float64(total.Pure))),
	}
	if o.full {
		values["init"], values["wait"] = mean(total.Phases.Start), mean(exposed-total.Phases.Start)
	}
	return o.rowWith(size, byRank, values)
}
