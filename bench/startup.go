package bench

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"os"
	"slices"
	"time"

	"github.com/volley/volley"
	"github.com/volley/volley/bench/report"
	"github.com/volley/volley/internal/param"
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

// spawning times Spawn of one child, up to the child's first message. The child is this program, which
// must run this benchmark when its arguments are "bench spawn".
type spawning struct{ iterations int }

func (s *spawning) declare(flags *flag.FlagSet) {
	s.iterations = 20
	define(flags, "i", &s.iterations, param.Int(1, 100_000), "spawn `N` times (default 20)")
}

func (*spawning) validate(int) error { return nil }

func (s *spawning) run(ctx context.Context, j *job) error {
	if parent := j.process.Parent(); parent != nil {
		return errors.Join(parent.Send(ctx, 0, 0, nil), parent.Disconnect(ctx))
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	times := make([]float64, s.iterations)
	for i := range times {
		j.announce(i, len(times), "")
		start := j.clock()
		child, err := j.world.Spawn(ctx, 0, volley.Command{Path: self, Args: []string{"bench", j.name}, N: 1})
		if err == nil && j.world.Rank() == 0 {
			_, err = child.Recv(ctx, 0, 0, nil)
		}
		times[i] = float64(j.clock()-start) / float64(time.Millisecond)
		if err != nil {
			return err
		}
		if err := child.Disconnect(ctx); err != nil {
			return err
		}
	}
	return j.summarise(ctx, "Spawn", s.iterations, times)
}
