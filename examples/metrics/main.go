// Metrics serves a rank's Stats to expvar and to Prometheus, with nothing but the standard library. Each rank
// prints its address, and then keeps some traffic going:
//
//	go run ./cmd/volley run -n 2 --timeout 5m go run ./examples/metrics
package main

import (
	"context"
	"expvar"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/volley/volley"
)

func main() {
	ctx := context.Background()
	process, err := volley.Init(ctx, volley.WithParam("monitor", "on"))
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	expvar.Publish("volley", variable(process))
	http.Handle("/metrics", prometheus(process))
	go func() { log.Fatal(http.Serve(listener, nil)) }()
	fmt.Printf("rank %d serves http://%s/metrics and /debug/vars\n", process.World().Rank(), listener.Addr())

	for range time.Tick(100 * time.Millisecond) {
		if err := work(ctx, process.World()); err != nil {
			log.Fatal(err)
		}
	}
}

func work(ctx context.Context, world *volley.Comm) error {
	rank, size := world.Rank(), world.Size()
	if _, err := world.Sendrecv(ctx, (rank+1)%size, 0, make([]byte, 100), (rank+size-1)%size, 0, make([]byte, 100)); err != nil {
		return err
	}
	return world.Barrier(ctx)
}

// byKind keys the traffic with strings, as JSON and labels need.
func byKind(stats volley.Stats) map[string]map[string]volley.Traffic {
	kinds := map[string]map[string]volley.Traffic{}
	for kind, peers := range map[string]map[volley.Name]volley.Traffic{"user": stats.User, "collective": stats.Collective} {
		kinds[kind] = map[string]volley.Traffic{}
		for peer, traffic := range peers {
			kinds[kind][peer.String()] = traffic
		}
	}
	return kinds
}

func variable(process *volley.Process) expvar.Func {
	return func() any {
		stats := process.Stats()
		return map[string]any{
			"sent": byKind(stats), "endpoints": stats.Endpoints, "unexpected_bytes": stats.UnexpectedBytes,
			"servers": stats.Servers, "clients": stats.Clients,
		}
	}
}

func prometheus(process *volley.Process) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		stats := process.Stats()
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
		fmt.Fprintln(w, "# TYPE volley_endpoints gauge\nvolley_endpoints", stats.Endpoints)
		fmt.Fprintln(w, "# TYPE volley_unexpected_bytes gauge\nvolley_unexpected_bytes", stats.UnexpectedBytes)
		fmt.Fprintln(w, "# TYPE volley_sent_bytes histogram")
		for kind, peers := range byKind(stats) {
			for peer, traffic := range peers {
				writeHistogram(w, fmt.Sprintf("kind=%q,peer=%q", kind, peer), traffic)
			}
		}
		writeCalls(w, stats)
	}
}

// writeCalls writes the calls of package service: a server's by method, and a client's by its server's address.
func writeCalls(w io.Writer, stats volley.Stats) {
	calls, failed := map[string]uint64{}, map[string]uint64{}
	add := func(labels string, c volley.CallStats) { // two servers may have one method, and two clients one address
		calls[labels] += c.Calls
		failed[labels] += c.Failed
	}
	for _, server := range stats.Servers {
		for method, c := range server.Methods {
			add(fmt.Sprintf(`side="server",method=%q`, method), c)
		}
	}
	for _, client := range stats.Clients {
		add(fmt.Sprintf(`side="client",address=%q`, client.Address), client.Total)
	}
	for name, counts := range map[string]map[string]uint64{"volley_calls_total": calls, "volley_failed_calls_total": failed} {
		fmt.Fprintln(w, "# TYPE", name, "counter")
		for labels, count := range counts {
			fmt.Fprintf(w, "%s{%s} %d\n", name, labels, count)
		}
	}
}

// writeHistogram writes a cumulative bucket for every fourth size class, up to 256 MiB.
func writeHistogram(w io.Writer, labels string, traffic volley.Traffic) {
	var upTo uint64
	for class, count := range traffic.Sizes[:29] {
		upTo += count
		if class%4 == 0 {
			fmt.Fprintf(w, "volley_sent_bytes_bucket{%s,le=\"%d\"} %d\n", labels, 1<<class-1, upTo)
		}
	}
	fmt.Fprintf(w, "volley_sent_bytes_bucket{%s,le=\"+Inf\"} %d\n", labels, traffic.Messages)
	fmt.Fprintf(w, "volley_sent_bytes_sum{%s} %d\n", labels, traffic.Bytes)
	fmt.Fprintf(w, "volley_sent_bytes_count{%s} %d\n", labels, traffic.Messages)
}
