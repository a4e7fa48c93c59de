package service_test

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/service"
)

// These benchmarks time one client's calls while something else goes on at its server. Each party is a process.

const hog = 500 * time.Microsecond

// serveTimed serves at a path until it is killed. A request of the method "mixed" says whether to block.
func serveTimed(args []string) error {
	p, err := volley.Init(context.Background())
	if err != nil {
		return err
	}
	s := service.NewServer(p)
	s.Handle("echo", func(_ context.Context, request, reply []byte) ([]byte, error) { return append(reply, request...), nil })
	s.Handle("mixed", func(ctx context.Context, request, _ []byte) ([]byte, error) {
		if len(request) > 0 {
			<-ctx.Done()
		}
		return nil, nil
	})
	s.Handle("hog", func(context.Context, []byte, []byte) ([]byte, error) {
		for began := time.Now(); time.Since(began) < hog; {
			continue
		}
		return nil, nil
	})
	if _, err := s.Listen(args[0]); err != nil {
		return err
	}
	select {}
}

// crowd takes an address, a number of clients, a number of callers on the first of them, and their method. It runs until it is killed.
func crowd(args []string) error {
	ctx := context.Background()
	p, err := volley.Init(ctx)
	count, _ := strconv.Atoi(args[1])
	clients := make([]*service.Client, count)
	for i := 0; i < count && err == nil; i++ {
		clients[i], err = service.Dial(ctx, p, args[0])
	}
	if err != nil {
		return err
	}
	callers, _ := strconv.Atoi(args[2])
	failed := make(chan error)
	for range callers {
		go func() {
			var err error
			for err == nil {
				_, err = clients[0].Call(ctx, args[3], nil, nil)
			}
			failed <- err
		}()
	}
	fmt.Println("ready")
	return <-failed
}

func dialTimed(b *testing.B) (client *service.Client, address string) {
	address = "unix:" + filepath.Join(b.TempDir(), "s")
	harness.Start(b, harness.Program("timed", address))
	p, err := volley.Init(b.Context())
	require.NoError(b, err)
	b.Cleanup(func() { assert.NoError(b, p.Close()) })
	client, err = service.Dial(b.Context(), p, address)
	require.NoError(b, err)
	return client, address
}

func timeCall(b *testing.B, client *service.Client, name string, request []byte) time.Duration {
	began := time.Now()
	if _, err := client.Call(context.Background(), name, request, request[:0]); err != nil {
		b.Fatal(err)
	}
	return time.Since(began)
}

func reportPercentiles(b *testing.B, times []time.Duration) {
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	for unit, at := range map[string]int{"p50-µs": len(times) / 2, "p99-µs": len(times) * 99 / 100, "max-µs": len(times) - 1} {
		b.ReportMetric(times[at].Seconds()*1e6, unit)
	}
}

func BenchmarkBeside(b *testing.B) {
	for _, c := range []struct{ name, crowd string }{
		{"nobody", "1 0 -"}, {"idle", "1000 0 -"}, {"quick-flood", "1 1000 echo"}, {"hog-flood", "1 1000 hog"},
	} {
		b.Run(c.name, func(b *testing.B) {
			client, address := dialTimed(b)
			harness.Start(b, harness.Program("crowd", strings.Fields(address+" "+c.crowd)...)).Await("ready", 1)
			var times []time.Duration
			for request := make([]byte, 64); b.Loop(); {
				times = append(times, timeCall(b, client, "echo", request))
			}
			reportPercentiles(b, times)
		})
	}
}

// The call that is timed comes right behind one whose handler blocks, after many quick calls of that handler.
func BenchmarkBehindABlockedHandler(b *testing.B) {
	client, _ := dialTimed(b)
	var times []time.Duration
	for b.Loop() {
		for range 20_000 {
			timeCall(b, client, "mixed", nil)
		}
		ctx, cancel := context.WithCancel(context.Background())
		calling, returned := make(chan struct{}), make(chan error)
		go func() {
			close(calling)
			_, err := client.Call(ctx, "mixed", []byte("block"), nil)
			returned <- err
		}()
		<-calling
		var longest time.Duration
		for range 1000 {
			longest = max(longest, timeCall(b, client, "mixed", nil))
		}
		times = append(times, longest)
		cancel()
		require.ErrorIs(b, <-returned, context.Canceled)
	}
	reportPercentiles(b, times)
}
