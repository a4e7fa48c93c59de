package bench

import (
	"context"
	"time"

	"github.com/volley/volley"
)

// settleTime lets idle ranks stop spinning.
const settleTime = 100 * time.Millisecond

// amongIdle makes ranks 0 and 1 call measure as a job of two, and passes it the transports that reach the other ranks.
// Each of those exchanges a message with both, and then waits in a receive until the end.
func (j *job) amongIdle(ctx context.Context, measure func(pair *job, transports []string) error) error {
	world := j.world
	pair := *j
	var err error
	pair.world, err = world.Split(ctx, min(world.Rank()/2, 1), 0)
	if err != nil {
		return err
	}
	if world.Rank() >= 2 {
		if _, err := greet(ctx, world, 0, 2); err != nil {
			return err
		}
		_, err := world.Recv(ctx, 0, collectTag, nil)
		return err
	}

	transports, err := greet(ctx, world, 2, world.Size())
	if err != nil {
		return err
	}
	time.Sleep(settleTime)
	if err := measure(&pair, transports); err != nil || world.Rank() != 0 {
		return err
	}
	for rank := 2; rank < world.Size(); rank++ {
		if err := world.Send(ctx, rank, collectTag, nil); err != nil {
			return err
		}
	}
	return nil
}

// greet exchanges a message with each rank from first up to end, and returns their transports.
func greet(ctx context.Context, c *volley.Comm, first, end int) ([]string, error) {
	var ranks []int
	for rank := first; rank < end; rank++ {
		if _, err := c.Sendrecv(ctx, rank, 0, nil, rank, 0, nil); err != nil {
			return nil, err
		}
		ranks = append(ranks, rank)
	}
	return transportsTo(c, ranks)
}
