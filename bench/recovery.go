package bench

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/volley/volley"
	"github.com/volley/volley/bench/report"
)

// recovery kills the last rank, and times what follows on rank 0's clock.
type recovery struct{}

const (
	recoveryRanks = 4
	killTag       = 0
)

func (recovery) declare(*flag.FlagSet) {}

func (recovery) validate(ranks int) error { return needTwoRanks(ranks) }

func needTwoRanks(ranks int) error {
	if ranks < 2 {
		return fmt.Errorf("needs at least 2 ranks, not %d", ranks)
	}
	return nil
}

func (r recovery) run(ctx context.Context, j *job) error {
	world, victim := j.world, j.world.Size()-1
	writer, err := r.prepare(ctx, j)
	if err != nil {
		return err
	}
	if world.Rank() == victim {
		if _, err := world.Recv(ctx, 0, killTag, nil); err != nil {
			return err
		}
		self, _ := os.FindProcess(os.Getpid()) // cannot fail on Unix
		return self.Kill()
	}

	values, last := map[string]float64{}, j.clock()
	lap := func(name string) {
		now := j.clock()
		values[name], last = float64(now-last)/float64(time.Millisecond), now
	}
	awaited, want := 0, volley.ErrRevoked
	if world.Rank() == 0 {
		awaited, want = victim, volley.ErrProcFailed
		if err := world.Send(ctx, victim, killTag, nil); err != nil {
			return err
		}
	}
	if _, err := world.Recv(ctx, awaited, killTag, nil); !errors.Is(err, want) {
		return errors.Join(fmt.Errorf("a receive did not end with %q", want.Error()), err)
	}
	lap("detect")
	world.Revoke()
	lap("revoke")
	survivors, err := world.Shrink(ctx)
	if err != nil {
		return err
	}
	lap("shrink")
	if _, err := survivors.Agree(ctx, 1); err != nil {
		return err
	}
	lap("agree")

	if survivors.Size() != victim {
		return fmt.Errorf("%d ranks survived, not %d", survivors.Size(), victim)
	}
	if writer == nil {
		return nil
	}
	values["recover"] = values["revoke"] + values["shrink"] + values["agree"]
	return cmp.Or(writer.Add(report.Row{Iterations: 1, Values: values}), writer.Finish())
}

// prepare returns once every rank is ready, with the links that a job has after a collective.
func (recovery) prepare(ctx context.Context, j *job) (*report.Writer, error) {
	layout := report.Layout{Title: "Recovery", Inline: true}
	for _, name := range []string{"detect", "recover", "revoke", "shrink", "agree"} {
		layout.Columns = append(layout.Columns, report.Column{Name: name, Unit: "ms"})
	}
	var peers []int
	if j.world.Rank() == 0 {
		peers = []int{j.world.Size() - 1}
		if err := j.world.Warm(ctx, peers...); err != nil {
			return nil, err
		}
	}
	if err := j.world.Barrier(ctx); err != nil {
		return nil, err
	}
	writer, err := j.newWriter(ctx, layout, peers...)
	if err == nil {
		_, err = j.world.Agree(ctx, 1) // unlike a Barrier, it succeeds at every rank if it does at rank 0
	}
	return writer, err
}
