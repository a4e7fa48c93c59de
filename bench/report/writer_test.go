package report

import (
	"encoding/json"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// example and exampleRows have every field set.
var (
	example = Run{
		Benchmark: "example",
		Started:   time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC),
		Setting: Setting{
			Ranks: 4, Hosts: 2, Transports: []string{"shm", "tcp"}, Params: map[string]string{"wait": "spin"},
			Go: "go1.26.0", OS: "linux", Arch: "arm64", CPUs: 8, GOMAXPROCS: 6,
		},
		Layout: Layout{
			Window: 64, Senders: 1, Receivers: 2, Title: "Example", Notes: []string{"A note"},
			Columns: []Column{{Name: "bandwidth", Unit: "MB/s", Heading: "Bandwidth (MB/s)"}, {Name: "rate", Unit: "messages/s", Heading: "Messages/s"}},
		},
	}
	exampleRows = []Row{
		{Size: new(0), Iterations: 100, Warmup: 10, Values: map[string]float64{"bandwidth": 0, "rate": 1.5e6}, Check: Pass},
		{Size: new(16384), Iterations: 20, Warmup: 0, Values: map[string]float64{"bandwidth": 1234.56789, "rate": 75352.04}, Check: Fail},
	}
)

func render(t *testing.T, format Format, run Run, rows ...Row) string {
	t.Helper()
	var out strings.Builder
	w := NewWriter(&out, format, run)
	for _, row := range rows {
		require.NoError(t, w.Add(row))
	}
	require.NoError(t, w.Finish())
	return out.String()
}

// Users keep these files. If this test fails, mend the code and not the file.
func TestJSONKeepsItsStoredForm(t *testing.T) {
	text := stored(t, "version1.json")
	assert.JSONEq(t, text, render(t, JSON, example, exampleRows...))

	var read Run
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	require.NoError(t, decoder.Decode(&read))
	assert.Equal(t, example.Setting, read.Setting)
	assert.Equal(t, exampleRows, read.Rows)
}

func TestTable(t *testing.T) {
	assert.Equal(t, `# Volley Example Test
# Transports: shm, tcp
# A note
# Size        Bandwidth (MB/s)          Messages/s          Validation
0                         0.00          1500000.00                Pass
16384                  1234.57            75352.04                Fail
`, render(t, Table, example, exampleRows...))
}

func TestCSV(t *testing.T) {
	assert.Equal(t, `size,bandwidth (MB/s),rate (messages/s),check
0,0.0000,1500000.0000,Pass
16384,1234.5679,75352.0400,Fail
`, render(t, CSV, example, exampleRows...))
}

func TestRunWithoutSizes(t *testing.T) {
	run := Run{
		Setting: Setting{Ranks: 3},
		Layout:  Layout{Title: "Init", Inline: true, Columns: []Column{{Name: "min", Unit: "ms"}, {Name: "max", Unit: "ms"}}},
	}
	row := Row{Values: map[string]float64{"min": 1, "max": 2.5}}
	assert.Equal(t, "# Volley Init Test\nnprocs: 3, min: 1.00 ms, max: 2.50 ms\n", render(t, Table, run, row))
	assert.Equal(t, "min (ms),max (ms)\n1.0000,2.5000\n", render(t, CSV, run, row))
	assert.NotContains(t, render(t, JSON, run, row), "size")
}

func TestRowsAreWrittenAsTheyCome(t *testing.T) {
	for _, format := range []Format{Table, CSV} {
		var out strings.Builder
		require.NoError(t, NewWriter(&out, format, example).Add(exampleRows[0]))
		assert.Contains(t, out.String(), "Pass\n", format)
	}
}

func TestWriteErrorsAreReturned(t *testing.T) {
	reader, closed := io.Pipe()
	require.NoError(t, reader.Close())
	for _, format := range []Format{Table, CSV} {
		require.ErrorIs(t, NewWriter(closed, format, example).Add(exampleRows[0]), io.ErrClosedPipe)
	}
	require.ErrorIs(t, NewWriter(closed, JSON, example).Finish(), io.ErrClosedPipe)
}
