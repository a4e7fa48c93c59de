package main

import (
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
	short, long, bandwidth, threads = testCase{"latency", 8}, testCase{"latency", mib}, testCase{"bw", mib}, testCase{"threads", 64}

	exampleGroup  = group{name: "example", ranks: 2, transport: "shm", cases: []testCase{short, long, bandwidth, threads}}
	exampleScores = []score{
		{"volley", map[testCase][]float64{short: {9, 0.1, 0.2}, long: {50}, bandwidth: {10, 300, 200}, threads: {2}}},
		{"near", map[testCase][]float64{short: {0.4}, long: {100}, bandwidth: {100}}},
		{"far", map[testCase][]float64{short: {0.8}, long: {40}, bandwidth: {50}}},
	}
)

func TestTheCostIsAgainstTheBestPeer(t *testing.T) {
	var out strings.Builder
	require.NoError(t, printTable(&out, exampleGroup, exampleScores))
	var lines []string
	for line := range strings.Lines(strings.TrimSpace(out.String())) {
		lines = append(lines, strings.Join(strings.Fields(line), " "))
	}
	assert.Equal(t, []string{
		"example volley near far cost",
		"latency:8 us 0.2 0.4 0.8 0.50",
		"latency:1048576 us 50 100 40 1.25",
		"bw:1048576 MB/s 200 100 50 0.50",
		"threads:64 M/s 2 - - -",
	}, lines)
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
