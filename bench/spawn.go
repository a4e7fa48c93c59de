package bench

import (
	"context"
	"errors"
	"flag"
	"os"
	"time"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/param"
)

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
