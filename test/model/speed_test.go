//go:build verbs && linux && amd64

package model_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/ranks"
	"github.com/volley/volley/internal/testing/testenv"
)

const timed = "VOLLEY_WAIT=spin"

// report gives the second best of seven runs, each of which prints its figure last.
func report(b *testing.B, unit string, run func() harness.Result) {
	for b.Loop() {
		var samples []float64
		for range 7 {
			fields := strings.Split(run().Stdout, "\n")
			fields = strings.Split(fields[len(fields)-2], ",")
			sample, err := strconv.ParseFloat(fields[min(1, len(fields)-1)], 64)
			require.NoError(b, err)
			samples = append(samples, sample)
		}
		slices.Sort(samples)
		if unit == "MB/s" {
			slices.Reverse(samples)
		}
		b.ReportMetric(samples[1], unit)
	}
	b.ReportMetric(0, "ns/op")
}

func BenchmarkModel(b *testing.B) {
	m, bare := newModel(b), compile(b, "bare", "-libverbs")
	tagged := filepath.Join(b.TempDir(), "volley")
	harness.Start(b, []string{"go", "build", "-tags", "verbs", "-o", tagged, "../../cmd/volley"}).Wait().OK(b)
	b.Run("bare C", func(b *testing.B) { report(b, "µs", func() harness.Result { return m.run(b, "", []string{bare}) }) })
	for _, c := range []struct{ name, args, settings, unit string }{
		{"8 B", "latency -m 8:8 -i 50000 -x 10000", "", "µs"},
		{"8 B with 8 adapters", "latency -m 8:8 -i 50000 -x 10000", "MODEL_DEVS=8", "µs"},
		{"64 KiB", "latency -m 64k:64k -i 400 -x 100", "", "µs"},
		{"1 MiB", "latency -m 1M:1M -i 200 -x 50", "", "µs"},
		{"stream of 8 B", "bw -m 8:8 -i 5000", "", "MB/s"},
		{"stream of 64 KiB", "bw -m 64k:64k -i 40 -x 8", "", "MB/s"},
		{"stream of 1 MiB", "bw -m 1M:1M -i 10 -x 2", "", "MB/s"},
		{"Gets of 8 B", "get_bw -m 8:8 -i 500", "", "MB/s"},
	} {
		command := append([]string{tagged}, strings.Fields("bench "+c.args+" --bind-to core --format csv")...)
		b.Run(c.name, func(b *testing.B) {
			report(b, c.unit, func() harness.Result { return m.run(b, timed+" "+c.settings, command) })
		})
	}
	for _, size := range []int{16 << 10, 64 << 10, 256 << 10, 1 << 20} {
		for _, use := range []string{"reused", "once"} {
			command := harness.Job(2, harness.Program("ping-pong", strconv.Itoa(size), use), "--bind-to", "core")
			b.Run(fmt.Sprint(size>>10, " KiB ", use), func(b *testing.B) {
				report(b, "µs", func() harness.Result { return m.run(b, timed, command) })
			})
		}
	}
}

// pingPong prints the median time one way. Each buffer is written before each round, and for "once" it is new. Neither is timed.
func pingPong(args []string) error {
	size, _ := strconv.Atoi(args[0])
	return ranks.InJob(func(p *volley.Process) error {
		w, out, in := p.World(), []byte(nil), []byte(nil)
		var times []time.Duration
		for round := range 300 {
			if round == 0 || args[1] == "once" {
				out, in = make([]byte, size), make([]byte, size)
			}
			clear(in)
			copy(out, testenv.Noise(round, size))
			if err := w.Barrier(forever); err != nil {
				return err
			}
			start := time.Now()
			for turn := range 2 {
				var err error
				if turn == w.Rank() {
					err = w.Send(forever, 1-w.Rank(), 0, out)
				} else {
					_, err = w.Recv(forever, 1-w.Rank(), 0, in)
				}
				if err != nil {
					return err
				}
			}
			times = append(times, time.Since(start)/2)
		}
		if w.Rank() == 0 {
			slices.Sort(times)
			fmt.Println(times[len(times)/2].Seconds() * 1e6)
		}
		return nil
	})
}
