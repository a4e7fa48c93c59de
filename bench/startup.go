package bench

import (
	"cmp"
	"context"
	"flag"
	"slices"
	"time"

	"github.com/volley/volley/bench/report"
)

// startup reports how long the ranks spent in Init. It has no options, and suits any job.
type startup struct{}

func (startup) declare(*flag.FlagSet) {}
func (startup) validate(int) error    { return nil }

func (startup) run(ctx context.Context, j *job) error {
	times, err := collect(ctx, j.world, float64(j.initTime)/float64(time.Millisecond))
	if err != nil {
		return err
	}
	return j.summarise(ctx, "Init", 1, times)
}

// summarise is called by every rank, and reports rank 0's times, which are in milliseconds.
func (j *job) summarise(ctx context.Context, title string, iterations int, times []float64) error {
	writer, err := j.newWriter(ctx, report.Layout{
		Title:   title,
		Inline:  true,
		Columns: []report.Column{{Name: "min", Unit: "ms"}, {Name: "max", Unit: "ms"}, {Name: "avg", Unit: "ms"}},
	})
	if writer == nil {
		return err
	}
	var total float64
	for _, t := range times {
		total += t
	}
	values := map[string]float64{"min": slices.Min(times), "max": slices.Max(times), "avg": total / float64(len(times))}
	return cmp.Or(writer.Add(report.Row{Iterations: iterations, Values: values}), writer.Finish())
}
