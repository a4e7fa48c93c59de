// Marketdata sends price ticks from rank 0 to every other rank. A reader that is slow, stopped or dead
// never holds up the feed: it misses ticks, and gets a snapshot once it has room again.
//
//	go run ./cmd/volley run -n 4 --ft go run ./examples/marketdata -slow 3
//
// Each reader prints its pid. Stop or kill some, and all that are left still end with the feed's book.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"time"

	"github.com/volley/volley"
)

var (
	ticks = flag.Int("ticks", 500_000, "how many ticks to publish")
	rate  = flag.Int("rate", 100_000, "ticks a second")
	slow  = flag.Int("slow", 0, "a reader that takes a millisecond over each message")
)

// backlog is how far a reader may fall behind: about 900 ticks. Past that, old prices are worth less
// than a snapshot.
var backlog = volley.WithParam("eager_budget", "256KiB")

// closingTimeout is how long readers get to take the closing prices.
const closingTimeout = 5 * time.Second

func main() {
	flag.Parse()
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	if *rate < 1 {
		return errors.New("-rate must be at least 1")
	}
	p, err := volley.Init(ctx, backlog)
	if err != nil {
		return err
	}
	if p.World().Rank() == 0 {
		trade(ctx, p.World())
	} else {
		err = watch(ctx, p.World())
	}
	return errors.Join(err, p.Close())
}

func trade(ctx context.Context, world *volley.Comm) {
	f, start := newFeed(world), time.Now()
	for i := range *ticks {
		time.Sleep(time.Until(start.Add(time.Duration(i) * time.Second / time.Duration(*rate))))
		f.publish(rand.Int64N(symbols), 10_000+rand.Int64N(100))
	}
	fmt.Printf("feed: %v, in %v\n", f.book, time.Since(start).Round(time.Millisecond))

	ctx, cancel := context.WithTimeout(ctx, closingTimeout)
	defer cancel()
	if err := f.close(ctx); err != nil {
		fmt.Println("feed: lost readers:", err)
	}
}

func watch(ctx context.Context, world *volley.Comm) error {
	fmt.Printf("reader %d: pid %d\n", world.Rank(), os.Getpid())
	r := reader{comm: world}
	for !r.closed {
		if err := r.next(ctx); err != nil {
			return err
		}
		if world.Rank() == *slow {
			time.Sleep(time.Millisecond)
		}
	}
	fmt.Printf("reader %d: %v, from %d ticks and %d snapshots\n", world.Rank(), r.book, r.ticks, r.snapshots)
	return nil
}
