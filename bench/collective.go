package bench

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"time"

	"github.com/volley/volley"
	"github.com/volley/volley/bench/report"
	"github.com/volley/volley/internal/param"
)

// A collective measures one operation of the whole job, at a range of sizes.
type collective struct {
	operation

	sizes       sizeRange // only 0 if the operation has no data
	bufferLimit int       // 0 for none
	rounds      rounds
	tail        tail
	check, full bool
	alloc       bool
}

var smallCollective, largeCollective = rounds{100, 1000}, rounds{10, 100}

func (c *collective) declare(flags *flag.FlagSet) {
	flags.BoolVar(&c.full, "f", false, "add the fastest and the slowest rank's latency, and the iterations")
	c.tail.declare(flags)
	if !c.hasData() {
		c.rounds.declare(flags, smallCollective, smallCollective)
		return
	}
	c.rounds.declare(flags, smallCollective, largeCollective)
	defaults := sizeRange{1, 1 << 20}
	if c.sums {
		defaults.least = elementSize
	}
	c.sizes.declare(flags, defaults)
	flags.BoolVar(&c.check, "c", false, checkUsage)
	flags.BoolVar(&c.alloc, "alloc", false, allocUsage)
	define(flags, "M", &c.bufferLimit, param.Size(1, maxBuffers),
		"leave out the sizes at which a buffer would be longer than `SIZE`")
}

// sizesFor returns the sizes of -m that are whole elements and fit -M. There may be none.
func (c *collective) sizesFor(ranks int) sizeRange {
	sizes := c.sizes
	if c.sums {
		sizes.least = max(sizes.least+elementSize-1, elementSize) / elementSize * elementSize
	}
	if c.bufferLimit > 0 {
		sizes.most = min(sizes.most, c.bufferLimit/max(c.atRoot.send, c.atRoot.recv).count(ranks))
	}
	return sizes
}

func (c *collective) roundsFor(size int) rounds {
	return c.rounds.at(size, smallCollective, largeCollective)
}

func (c *collective) validate(ranks int) error {
	sizes := c.sizesFor(ranks)
	switch {
	case ranks < 2:
		return needTwoRanks(ranks)
	case sizes.least > c.sizes.most:
		return fmt.Errorf("needs a size that is a positive multiple of %d bytes: change -m", elementSize)
	case sizes.least > sizes.most:
		return errors.New("has no size whose buffers fit: raise -M")
	}
	need := (c.atRoot.send.count(ranks) + c.atRoot.recv.count(ranks)) * sizes.largest()
	if err := limitBuffers(need, "lower -m or -M"); err != nil || c.tail == nil {
		return err
	}
	return limitSamples(c.roundsFor(sizes.least).timed)
}

func (c *collective) run(ctx context.Context, j *job) error {
	return c.runSizes(ctx, j, c.layout(j.world.Size()), (*member).measure, c.row)
}

func (c *collective) runSizes(ctx context.Context, j *job, layout report.Layout,
	measure func(*member, context.Context, *job, int) (outcome, error), row func(int, []outcome) report.Row,
) error {
	if c.alloc {
		j.source = j.process.Alloc
	}
	m, ranks := c.newMember(j), j.world.Size()
	if j.sourceErr != nil {
		return j.sourceErr
	}
	if err := j.world.Barrier(ctx); err != nil {
		return err
	}
	var others []int
	for rank := range ranks {
		if rank != j.world.Rank() {
			others = append(others, rank)
		}
	}
	writer, err := j.newWriter(ctx, layout, others...)
	if err != nil {
		return err
	}
	return j.tabulate(ctx, writer, c.sizesFor(ranks).all(), func(size int) (outcome, error) { return measure(m, ctx, j, size) }, row)
}

// measure runs one size. Only the root's outcome has samples, each of which is the sum over all ranks.
func (m *member) measure(ctx context.Context, j *job, size int) (outcome, error) {
	r := m.roundsFor(size)
	m.prepare(size, r)
	if err := j.together(ctx, func() error { return m.iterate(ctx, r) }); err != nil || m.tail == nil {
		return m.outcome, err
	}
	err := volley.Reduce(ctx, m.comm, root, m.Samples, m.Samples, volley.Sum)
	if m.comm.Rank() != root {
		m.Samples = nil
	}
	return m.outcome, err
}

func (c *collective) layout(ranks int) report.Layout {
	columns := []report.Column{{Name: "latency", Unit: "us", Heading: "Avg Latency(us)"}}
	if c.full {
		columns = append(columns,
			report.Column{Name: "min", Unit: "us", Heading: "Min Latency(us)"},
			report.Column{Name: "max", Unit: "us", Heading: "Max Latency(us)"})
	}
	l := c.layoutWith(ranks, columns)
	if c.full {
		l.IterationsAfter = "max"
	}
	return l
}

// layoutWith adds the title, the notes and the percentiles to columns.
func (c *collective) layoutWith(ranks int, columns []report.Column) report.Layout {
	l := report.Layout{Title: c.title + " Latency", Alloc: c.alloc, Columns: append(columns, c.tail.columns("us", "Tail Lat(us)")...)}
	if c.sums {
		l.Notes = append(l.Notes, fmt.Sprintf("Datatype: %T.", element(0)))
	}
	if sizes := c.sizesFor(ranks); 2*sizes.largest() <= c.sizes.most && sizes.most < c.sizes.most {
		l.Notes = append(l.Notes, fmt.Sprintf("-M leaves out the sizes above %d", sizes.largest()))
	}
	return l
}

func (c *collective) row(size int, byRank []outcome) report.Row {
	mean := func(elapsed time.Duration) float64 { return elapsed.Seconds() * 1e6 / float64(c.roundsFor(size).timed) }
	values := map[string]float64{"latency": mean(merge(byRank).Elapsed) / float64(len(byRank))}
	if c.full {
		var means []float64
		for _, o := range byRank {
			means = append(means, mean(o.Elapsed))
		}
		values["min"], values["max"] = slices.Min(means), slices.Max(means)
	}
	return c.rowWith(size, byRank, values)
}

// rowWith adds the size, the iterations, the verdict and the percentiles to values.
func (c *collective) rowWith(size int, byRank []outcome, values map[string]float64) report.Row {
	r := c.roundsFor(size)
	row := report.Row{Iterations: r.timed, Warmup: r.warmup, Check: verdict(c.check, byRank), Values: values}
	if c.hasData() {
		row.Size = &size
	}
	c.tail.addTo(row, "", merge(byRank).Samples, func(seconds float64) float64 { return seconds * 1e6 / float64(len(byRank)) })
	return row
}
