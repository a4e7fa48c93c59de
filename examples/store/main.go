// Store is a key-value store with a shard at every rank. Each rank also runs 1,000 client goroutines,
// whose every call has a deadline:
//
//	go run ./cmd/volley run -n 2 go run ./examples/store -deadline 100ms
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/volley/volley"
)

type workload struct {
	clients, rounds int
	deadline        time.Duration
}

func main() {
	var w workload
	flag.IntVar(&w.clients, "clients", 1000, "client goroutines at each rank")
	flag.IntVar(&w.rounds, "rounds", 100, "how often each puts a value and gets it back")
	flag.DurationVar(&w.deadline, "deadline", time.Second, "for each call")
	flag.Parse()
	if w.clients < 1 || w.rounds < 1 {
		log.Fatal("-clients and -rounds must be at least 1")
	}

	ctx := context.Background()
	p, err := volley.Init(ctx)
	if err != nil {
		log.Fatal(err)
	}
	total, err := run(ctx, p.World(), w)
	if err := errors.Join(err, p.Close()); err != nil {
		log.Fatal(err)
	}
	slices.Sort(total.times)
	fmt.Printf("rank %d: %d calls, %d past their deadline, median %v, 99%% within %v\n", p.World().Rank(),
		len(total.times), total.late, total.times[len(total.times)/2], total.times[len(total.times)*99/100])
}

// A tally holds the times of calls, and counts those that missed their deadline.
type tally struct {
	times []time.Duration
	late  int
}

func run(ctx context.Context, world *volley.Comm, w workload) (total tally, err error) {
	s, err := newStore(ctx, world)
	if err != nil {
		return total, err
	}
	serving, stop := context.WithCancel(ctx)
	served := make(chan error)
	go func() { served <- s.serve(serving) }()

	tallies, errs := make([]tally, w.clients), make([]error, w.clients)
	var clients sync.WaitGroup
	for i := range w.clients {
		clients.Go(func() { errs[i] = w.runClient(ctx, s.client(i), fmt.Sprint(world.Rank(), "/", i), &tallies[i]) })
	}
	clients.Wait()
	for i, t := range tallies {
		total.times, total.late = append(total.times, t.times...), total.late+t.late
		if err == nil {
			err = errs[i]
		}
	}

	err = errors.Join(err, world.Barrier(ctx)) // other ranks may still need this shard
	stop()
	return total, errors.Join(err, <-served)
}

// runClient is one client goroutine. It carries on after a call that is late.
func (w workload) runClient(ctx context.Context, c *client, key string, t *tally) error {
	timed := func(call func(context.Context) error) (inTime bool, err error) {
		ctx, cancel := context.WithTimeout(ctx, w.deadline)
		defer cancel()
		start := time.Now()
		err = call(ctx)
		t.times = append(t.times, time.Since(start))
		if errors.Is(err, context.DeadlineExceeded) {
			t.late++
			return false, nil
		}
		return err == nil, err
	}
	for round := range w.rounds {
		want := strconv.Itoa(round)
		stored, err := timed(func(ctx context.Context) error { return c.put(ctx, key, want) })
		if stored {
			_, err = timed(func(ctx context.Context) error {
				got, err := c.get(ctx, key)
				if err == nil && got != want {
					return fmt.Errorf("%s is %q, not %q", key, got, want)
				}
				return err
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
