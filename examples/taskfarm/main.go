// Taskfarm hands tasks to worker processes, and replaces any that is killed. It needs no launcher:
//
//	go run ./examples/taskfarm -workers 3 -tasks 1000
//
// Each worker prints its pid. Kill some, and every task is still counted exactly once.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/volley/volley"
)

var (
	workers = flag.Int("workers", 3, "how many workers to keep")
	tasks   = flag.Int("tasks", 100, "how many tasks to do")
	effort  = flag.Duration("effort", 20*time.Millisecond, "how long each takes")
)

const taskTag, stopTag = 0, 1

func main() {
	flag.Parse()
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	if *workers < 1 {
		return errors.New("-workers must be at least 1")
	}
	p, err := volley.Init(ctx, volley.WithParam("ft", "on"))
	if err != nil {
		return err
	}
	if p.Parent() == nil {
		err = master(ctx, p.Self())
	} else {
		err = worker(ctx, p.Parent())
	}
	return errors.Join(err, p.Close())
}

// master is rank 0 of the farm. It counts a result only while it is waiting for that worker's, and a
// revoked communicator delivers no more, so a task that is handed out again cannot be counted twice.
func master(ctx context.Context, farm *volley.Comm) (err error) {
	var todo []int
	for task := range *tasks {
		todo = append(todo, task)
	}
	for len(todo) > 0 {
		farm, err = refill(ctx, farm)
		if err != nil {
			return err
		}
		todo, err = dispatch(ctx, farm, todo)
		if errors.Is(err, volley.ErrProcFailed) {
			farm.Revoke() // makes the workers call refill too
		} else if err != nil {
			return err
		}
	}
	for rank := 1; rank < farm.Size(); rank++ {
		_ = farm.Send(ctx, rank, stopTag, nil) // it does not matter if the worker has died
	}
	return nil
}

// dispatch returns the tasks that are still to do after an error.
func dispatch(ctx context.Context, farm *volley.Comm, todo []int) (left []int, err error) {
	busy := map[int]int{} // each worker's task
	for err == nil && len(todo)+len(busy) > 0 {
		for rank := 1; rank < farm.Size() && len(todo) > 0 && err == nil; rank++ {
			if _, has := busy[rank]; !has {
				err = farm.Send(ctx, rank, taskTag, volley.Bytes(todo[:1]))
				busy[rank], todo = todo[0], todo[1:]
			}
		}
		if err != nil {
			break
		}
		var result [1]int
		var from volley.Status
		from, err = farm.Recv(ctx, volley.AnySource, taskTag, volley.Bytes(result[:]))
		if err == nil {
			fmt.Printf("task %d gives %d\n", busy[from.Source], result[0])
			delete(busy, from.Source)
		}
	}
	for _, task := range busy {
		todo = append(todo, task)
	}
	return todo, err
}

func worker(ctx context.Context, parent *volley.Comm) error {
	fmt.Println("worker", os.Getpid())
	farm, err := merge(ctx, parent, true)
	if farm == nil { // the others will start another
		return err
	}
	for err == nil {
		var number [1]int
		var status volley.Status
		status, err = farm.Recv(ctx, 0, volley.AnyTag, volley.Bytes(number[:]))
		if err == nil && status.Tag == stopTag {
			return nil
		} else if err == nil {
			time.Sleep(*effort)
			number[0] *= number[0]
			err = farm.Send(ctx, 0, taskTag, volley.Bytes(number[:]))
		}
		if errors.Is(err, volley.ErrRevoked) {
			farm, err = refill(ctx, farm)
		}
	}
	return err
}

// refill is collective. It drops the dead from the farm, and spawns workers until it is full.
func refill(ctx context.Context, farm *volley.Comm) (*volley.Comm, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	master := farm.Group().Name(0)
	for range 10 {
		survivors, shrinkErr := farm.Shrink(ctx)
		if shrinkErr != nil {
			return nil, shrinkErr
		}
		_ = farm.Free() // Self refuses, which does no harm
		farm = survivors
		missing := 1 + *workers - farm.Size()
		if farm.Group().Name(0) != master {
			return nil, errors.New("the master is gone")
		} else if missing == 0 {
			return farm, nil
		}

		var recruits, merged *volley.Comm
		recruits, err = farm.Spawn(ctx, 0, volley.Command{Path: self, Args: os.Args[1:], N: missing})
		if err != nil {
			continue
		}
		merged, err = merge(ctx, recruits, false)
		if merged != nil {
			return merged, farm.Free()
		}
	}
	return nil, fmt.Errorf("cannot fill the farm: %w", err)
}

// merge merges the two groups. It either succeeds at every member, or returns nil at every member.
func merge(ctx context.Context, inter *volley.Comm, high bool) (*volley.Comm, error) {
	defer inter.Free() //nolint:errcheck // it has no attributes
	merged, err := inter.Merge(ctx, high)
	var worked uint64
	if err == nil {
		worked = 1
	}
	// A member that has died since is found by the farm's next call.
	if worked, agreeErr := inter.Agree(ctx, worked); worked == 0 {
		if merged != nil {
			_ = merged.Free()
		}
		return nil, errors.Join(errors.New("cannot merge"), err, agreeErr)
	}
	return merged, nil
}
