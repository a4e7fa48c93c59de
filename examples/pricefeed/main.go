// Pricefeed publishes prices on a topic, to one subscriber of each policy. It needs no launcher:
//
//	go run ./examples/pricefeed
//
// The journal must have every price, so it is Reliable, and may slow the feed. The chart must not slow it, but has to know
// what it missed, so it is Lossy. The display wants only the current price, so it is Latest.
//
// They share a process to keep the example short. Each could be a program of its own that dials the same address.
package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/volley/volley"
	"github.com/volley/volley/service"
)

const (
	ticks    = 100_000
	tickSize = 16
	logSize  = 64 << 10 // about 2,700 ticks: how far a subscriber may fall behind
	barTicks = 5000     // in one bar of the chart

	burstTicks = 200 // the market makes this many, and then pauses
	pauseTime  = time.Millisecond
	drawTime   = 50 * time.Millisecond // for the chart or the display, in which the feed goes on
	drainTime  = 10 * time.Second      // for the journal to catch up at the end
)

// A tick is the nth price, in cents.
type tick struct{ n, cents uint64 }

func (t tick) encode(message []byte) {
	binary.LittleEndian.PutUint64(message, t.n)
	binary.LittleEndian.PutUint64(message[8:], t.cents)
}

// nextTick decodes a message at once, since its bytes last only until the next call of Next.
func nextTick(ctx context.Context, prices *service.Subscription) (tick, error) {
	message, err := prices.Next(ctx)
	if err != nil {
		return tick{}, err
	}
	if len(message) != tickSize {
		return tick{}, fmt.Errorf("a tick has %d bytes, not %d", tickSize, len(message))
	}
	return tick{binary.LittleEndian.Uint64(message), binary.LittleEndian.Uint64(message[8:])}, nil
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "pricefeed")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }() // it is only temporary
	records, err := os.Create(filepath.Join(dir, "journal"))
	if err != nil {
		return err
	}
	defer records.Close()
	process, err := volley.Init(ctx)
	if err != nil {
		return err
	}
	// Closing the process closes its servers and clients.
	return errors.Join(feed(ctx, process, "unix:"+filepath.Join(dir, "sock"), records, os.Stdout), process.Close())
}

// feed runs the publisher and its subscribers, which write to screen concurrently.
func feed(ctx context.Context, process *volley.Process, address string, records, screen io.Writer) error {
	server := service.NewServer(process)
	topic, err := server.Topic("prices", logSize) // before Listen, so that no client finds it missing
	if err != nil {
		return err
	}
	if _, err := server.Listen(address); err != nil {
		return err
	}
	client, err := service.Dial(ctx, process, address)
	if err != nil {
		return err
	}

	// After Shutdown a subscription waits for the next server, so it takes a context to end it.
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var subscribers sync.WaitGroup
	failures := make(chan error, 3)
	for policy, read := range map[service.Policy]func(*service.Subscription) error{
		service.Reliable: func(prices *service.Subscription) error { return journal(ctx, prices, records, screen) },
		service.Lossy:    func(prices *service.Subscription) error { return chart(ctx, prices, screen) },
		service.Latest:   func(prices *service.Subscription) error { return display(ctx, prices, screen) },
	} {
		prices, err := client.Subscribe(ctx, "prices", policy) // before the first tick, which it would otherwise not get
		if err != nil {
			return err
		}
		subscribers.Go(func() {
			defer func() { _ = prices.Close() }() // so that a journal that has failed does not hold the feed back
			if err := read(prices); !errors.Is(err, context.Canceled) {
				failures <- err
			}
		})
	}

	err = publish(ctx, topic)
	drain, cancel := context.WithTimeout(ctx, drainTime)
	defer cancel()
	err = errors.Join(err, server.Shutdown(drain)) // it waits for the journal, and for neither of the others
	stop()
	subscribers.Wait()
	close(failures)
	for failure := range failures {
		err = errors.Join(err, failure)
	}
	return err
}

func publish(ctx context.Context, topic *service.Topic) error {
	t := tick{cents: 1_000_000}
	for range ticks {
		t.n, t.cents = t.n+1, t.cents+rand.Uint64N(3)-1
		if err := topic.PublishFunc(ctx, tickSize, t.encode); err != nil {
			return err
		}
		if t.n%burstTicks == 0 {
			time.Sleep(pauseTime)
		}
	}
	return nil
}

// journal records every tick. It gets a gap only if it stalls for failure_timeout, and an audit cannot go on from that.
func journal(ctx context.Context, prices *service.Subscription, records, screen io.Writer) error {
	buffered := bufio.NewWriter(records)
	for count := 0; ; count++ {
		t, err := nextTick(ctx, prices)
		if err != nil {
			if err := buffered.Flush(); err != nil {
				return err
			}
			fmt.Fprintf(screen, "journal: recorded %d ticks\n", count)
			return err
		}
		if _, err := fmt.Fprintln(buffered, t.n, t.cents); err != nil {
			return err
		}
	}
}

// chart draws the low and high of consecutive ticks. A bar with a gap in it could be wrong, so it starts that one again.
func chart(ctx context.Context, prices *service.Subscription, screen io.Writer) error {
	var count, low, high uint64
	for {
		t, err := nextTick(ctx, prices)
		var gap *service.GapError
		if errors.As(err, &gap) {
			fmt.Fprintf(screen, "chart: missed %d ticks\n", gap.Missed)
			count = 0
			continue
		}
		if err != nil {
			return err
		}
		if count == 0 {
			low, high = t.cents, t.cents
		}
		count, low, high = count+1, min(low, t.cents), max(high, t.cents)
		if count == barTicks {
			fmt.Fprintf(screen, "chart: ticks %d to %d, low %d, high %d\n", t.n-barTicks+1, t.n, low, high)
			count = 0
			time.Sleep(drawTime)
		}
	}
}

// display shows the current price whenever it is ready to.
func display(ctx context.Context, prices *service.Subscription, screen io.Writer) error {
	for {
		t, err := nextTick(ctx, prices)
		if err != nil {
			return err
		}
		fmt.Fprintf(screen, "display: tick %d is %d\n", t.n, t.cents)
		time.Sleep(drawTime)
	}
}
