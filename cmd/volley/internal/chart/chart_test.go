package chart

import (
	"bytes"
	"encoding/xml"
	"errors"
	"image/png"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/bench/report"
)

const (
	osuLatency   = "# OSU MPI Latency Test v7.5\n# Size Avg Latency(us) P99 Tail Lat(us)\n0 0.2 1\n8 0.3 2\n1048576 90 200\n"
	osuBandwidth = "# OSU MPI Bandwidth Test v7.5\n# Size Bandwidth (MB/s)\n1 0.00\n2 3\n4 7000\n"
	osuBarrier   = "# OSU MPI Barrier Latency Test v7.5\n# Avg Latency(us)\n1.5\n"
	ourLatency   = `{"version": 1, "benchmark": "latency", "columns": [{"name": "latency", "unit": "us"}],
		"rows": [{"size": 1, "values": {"latency": 0.1}}, {"size": 64, "values": {"latency": 0.4}}]}`
)

func sources(t *testing.T, label, text string) (all []Source) {
	t.Helper()
	runs, err := report.Read(label, strings.NewReader(text))
	require.NoError(t, err)
	for _, run := range runs {
		all = append(all, Source{label, run})
	}
	return all
}

// texts draws an SVG, and returns what can be read in it.
func texts(t *testing.T, c *Chart) (found []string) {
	t.Helper()
	var svg bytes.Buffer
	require.NoError(t, c.Write(&svg, "svg"))
	for decoder := xml.NewDecoder(&svg); ; {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return found
		}
		require.NoError(t, err)
		if text, ok := token.(xml.CharData); ok {
			found = append(found, strings.TrimSpace(string(text)))
		}
	}
}

func TestRunsOfOneBenchmarkShareAPanel(t *testing.T) {
	c, err := New(slices.Concat(sources(t, "ours", ourLatency), sources(t, "theirs", osuBandwidth+osuLatency+osuBarrier)), Options{})
	require.NoError(t, err)
	assert.Equal(t, []*panel{
		{"latency", "us", true, []series{
			{label: "ours", column: "latency", sizes: []int{1, 64}, values: []float64{0.1, 0.4}},
			{label: "theirs", column: "latency", color: 1, sizes: []int{0, 8, 1 << 20}, values: []float64{0.2, 0.3, 90}},
		}},
		{"bw", "MB/s", true, []series{{label: "theirs", column: "bandwidth", color: 1, sizes: []int{1, 2, 4}, values: []float64{0, 3, 7000}}}},
		{"barrier", "us", false, []series{{label: "theirs", column: "latency", color: 1, values: []float64{1.5}}}},
	}, c.panels)
	assert.Subset(t, texts(t, c), []string{"ours", "theirs", "latency (µs)", "bandwidth (MB/s)", "32 KiB", "0.1", "100", "1.5"})

	var picture bytes.Buffer
	require.NoError(t, c.Write(&picture, "png"))
	_, err = png.Decode(&picture)
	require.NoError(t, err)
}

func TestColumnsAndRepeatsAreToldApart(t *testing.T) {
	c, err := New(sources(t, "a", osuLatency+osuLatency), Options{Columns: []string{"latency", "P99"}, Linear: true})
	require.NoError(t, err)
	found := texts(t, c)
	assert.Subset(t, found, []string{"a, latency", "a, p99", "a, latency (2)", "a, p99 (2)", "µs", "0"})
	assert.NotContains(t, found, "10", "the axis is linear")
}

func TestTextStaysText(t *testing.T) {
	c, err := New(sources(t, "</text><script>&\x00\n", osuLatency), Options{Title: `$\x{ <b>`})
	require.NoError(t, err)
	assert.Subset(t, texts(t, c), []string{"</text><script>&??", `$\x{ <b>: latency`})
}

func TestWhatCannotBeDrawnIsRefused(t *testing.T) {
	_, err := New(sources(t, "a", osuLatency), Options{Columns: []string{"rate"}})
	require.EqualError(t, err, `"a" has none of the columns ["rate"], only ["latency" "p99"]`)
	_, err = New(sources(t, "a", osuLatency), Options{Columns: []string{"p99", "p98"}})
	require.EqualError(t, err, `no run has the column "p98"`)
	_, err = New(sources(t, "a", strings.Repeat(osuLatency, maxSeries+1)), Options{})
	require.ErrorContains(t, err, "give fewer runs")
}

// FuzzDraw checks that any file that can be read is drawn or refused, with no panic and no hang.
func FuzzDraw(f *testing.F) {
	for _, seed := range []string{
		osuLatency + osuBandwidth + osuBarrier, ourLatency,
		"# Size x()\n0 0\n1 0\n", "# Size x(y)\n3 1e-300\n5 1e15\n", "# Size x(y)\n1 1e-9\n1125899906842624 1e15\n", "# Avg (us)\n0\n",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := report.Read("", strings.NewReader(text)); err != nil {
			return
		}
		if c, err := New(sources(t, "a", text), Options{}); err == nil {
			require.NotEmpty(t, texts(t, c))
		}
	})
}
