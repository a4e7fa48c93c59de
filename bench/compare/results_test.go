package main

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/bench/report"
)

var (
	short, long, stream, threads = testCase{"latency", 8}, testCase{"latency", mib}, testCase{"bw", mib}, testCase{"threads", 64}

	exampleGroup  = group{name: "example", ranks: 2, transport: "shm", bindTo: "core", cases: []testCase{short, long, stream, threads}}
	exampleScores = []score{
		{"volley", map[testCase][]float64{short: {9, 0.1, 0.2}, long: {50}, stream: {10, 30000, 20012.3}, threads: {2.3456}}},
		{"near", map[testCase][]float64{short: {0.4}, long: {100}, stream: {200}}},
		{"far", map[testCase][]float64{short: {0.8}, long: {40}, stream: {50}}},
	}
)

func TestTheCostIsAgainstTheBestPeer(t *testing.T) {
	var out strings.Builder
	require.NoError(t, printTable(&out, exampleGroup, exampleScores))
	assert.Equal(t, `| example: 2 ranks, shm, bound | volley | near | far | Cost |
|------------------------------|--------|------|-----|------|
| Latency, 8 B (µs)            | 0.2    | 0.4  | 0.8 | 0.50 |
| Latency, 1 MiB (µs)          | 50     | 100  | 40  | 1.25 |
| Bandwidth, 1 MiB (MB/s)      | 20012  | 200  | 50  | 0.01 |
| Ping-pongs, 64 at once (M/s) | 2.35   |      |     |      |

`, out.String())
}

func TestEveryCaseHasATitleAndAFigure(t *testing.T) {
	for _, g := range groups {
		for _, c := range g.cases {
			assert.Contains(t, tests, c.plain().test, g.name)
		}
	}
}

func TestPeersRunThePlainCase(t *testing.T) {
	selecting := testCase{"latency+select", 8}
	assert.Equal(t, "latency+select:8", library{name: "volley"}.word(selecting))
	assert.Equal(t, "latency:8", library{name: "MPI"}.word(selecting))
	assert.Empty(t, library{name: "MPI", oneThread: true}.word(threads))
}

func FuzzParseFigures(f *testing.F) {
	f.Add("latency:8 0.25\na warning\nbw:8 inf\nrate:8 nan\n 3")
	f.Fuzz(func(t *testing.T, text string) {
		figures := parseFigures(text + "\nlast:1 2.5\n")
		assert.InDelta(t, 2.5, figures["last:1"], 0)
		for word, figure := range figures {
			assert.NotEmpty(t, word)
			assert.True(t, figure >= 0 && figure <= math.MaxFloat64, figure)
		}
	})
}

func TestSavedRunsCanBeRead(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, saveRuns(dir, exampleGroup, exampleScores, time.Now()))
	file, err := os.Open(filepath.Join(dir, "volley.json"))
	require.NoError(t, err)
	defer file.Close()
	runs, err := report.Read("volley.json", file)
	require.NoError(t, err)
	require.Len(t, runs, 3)
	assert.Equal(t, []string{"latency", "bw", "threads:64"}, []string{runs[0].Benchmark, runs[1].Benchmark, runs[2].Benchmark})
	assert.Equal(t, []report.Row{
		{Size: new(8), Values: map[string]float64{"latency": 0.2}},
		{Size: new(mib), Values: map[string]float64{"latency": 50}},
	}, runs[0].Rows)
}
