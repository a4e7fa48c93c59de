package report

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func stored(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile("testdata/" + name)
	require.NoError(t, err)
	return string(text)
}

func read(t *testing.T, text string) []Run {
	t.Helper()
	runs, err := Read("file", strings.NewReader(text))
	require.NoError(t, err)
	return runs
}

// figures returns a line for each run: its first row's size and values, and its number of rows.
func figures(runs []Run) (lines []string) {
	for _, run := range runs {
		words := []string{fmt.Sprintf("%d rows:", len(run.Rows))}
		if size := run.Rows[0].Size; size != nil {
			words = append(words, SizeText(*size))
		}
		for _, c := range run.Columns {
			words = append(words, fmt.Sprintf("%s=%v %s", c.Name, run.Rows[0].Values[c.Name], c.Unit))
		}
		lines = append(lines, strings.Join(words, " "))
	}
	return lines
}

// Users keep these files. If this test fails, mend the code and not the file.
func TestVersion1CanBeRead(t *testing.T) {
	text := stored(t, "version1.json")
	later := strings.Replace(text, `"ranks"`, `"added_later": [1], "ranks"`, 1)
	runs := read(t, text+later)
	require.Len(t, runs, 2)
	for _, run := range runs {
		assert.Equal(t, example.Setting, run.Setting)
		assert.Equal(t, exampleRows, run.Rows)
		again, err := json.Marshal(run)
		require.NoError(t, err)
		assert.JSONEq(t, text, string(again), "no field is lost or changed")
	}
}

func TestOSULog(t *testing.T) {
	log := stored(t, "osu.log")
	runs := read(t, log)
	assert.Equal(t, []string{
		"3 rows: 0 B latency=0.25 us",
		"1 rows: 1 B bandwidth=2 MB/s",
		"1 rows: 2 B bandwidth=16 MB/s rate=8e+06 messages/s",
		"2 rows: 4 B latency=11 us min=10 us max=12 us p50=10.5 us",
		"1 rows: 1 B overall=11 us compute=6 us pure_comm=5.5 us overlap=9.09 %",
		"1 rows: 1 B latency=0.3 us",
		"1 rows: latency=1.5 us",
	}, figures(runs))
	assert.Equal(t, []string{"Latency", "CUDA Allreduce Latency", "Put latency"}, []string{runs[0].Title, runs[3].Title, runs[5].Title})
	assert.Equal(t, []bool{false, true}, []bool{runs[0].Failed(), runs[3].Failed()})

	for name, text := range map[string]string{
		"CRLF and a mark": "\uFEFF" + strings.ReplaceAll(log, "\n", "\r\n"),
		"tabs":            strings.ReplaceAll(log, "  ", "\t"),
		"single spaces":   strings.Join(strings.FieldsFunc(log, func(r rune) bool { return r == ' ' }), " "),
		"blank lines":     strings.ReplaceAll(log, "\n", "  \n\n    "),
		"upper case":      strings.ToUpper(log),
		"comments":        strings.ReplaceAll(log, "0\n", "0 # 1 2\n# Size matters (a lot) here\n"),
	} {
		assert.Equal(t, figures(runs), figures(read(t, text)), name)
	}
}

func TestAPercentileOfBandwidthHasOneMeaning(t *testing.T) {
	for head, want := range map[string]string{
		"# OSU MPI Bandwidth Test v7.5\n# Size MB/s P50 Tail BW(MB/s) P99 Tail BW(MB/s)": "p50=2 MB/s p1=3 MB/s",
		"# Volley Bandwidth Test\n# Size MB/s P50 Slow BW(MB/s) P99 Slow BW(MB/s)":       "p50=2 MB/s p99=3 MB/s",
		"# Volley Bandwidth Test\n# Size MB/s P50 Tail BW(MB/s) P99 Tail BW(MB/s)":       "p50=2 MB/s p99=3 MB/s",
	} {
		assert.Equal(t, []string{"1 rows: 8 B bandwidth=1 MB/s " + want}, figures(read(t, head+"\n8 1 2 3\n")))
	}
}

func TestTaggedOutput(t *testing.T) {
	for _, tag := range []string{
		"[%d] ", "[2:%d] ", "%d: ", "  %d: ", "P0 %d: ", "node7.example %d: ", "[1,%d]<stdout>:", "[1,%d]<stdout>: ",
		"Sat Jan  2 04:46:02 2027[1,%d]<stdout>:", "[Sat Jan  2 04:46:02 2027][job@1,%d][node7:42]<stdout>: ",
	} {
		for _, name := range []string{"osu.log", "version1.json"} {
			text := []byte("a word from the launcher\n")
			for line := range strings.Lines(stored(t, name)) {
				text = fmt.Appendf(text, tag+"%s"+tag+"7 of another rank\n"+tag+"{}\n", 0, line, 1, 2)
			}
			assert.Equal(t, read(t, stored(t, name)), read(t, string(text)), tag)
		}
	}
	const table = "Sat Jan  2 04:46:02 2027<stdout>:# Size Latency (us)\nSat Jan  2 04:46:03 2027<stdout>:1 2\n"
	assert.Equal(t, []string{"1 rows: 1 B latency=2 us"}, figures(read(t, table)))
	for _, tag := range []string{"[0] ", "[1,0]<stdout>:"} {
		inPieces := strings.ReplaceAll("@# Size Latency (us)\n@ 1 2@5\n", "@", tag)
		assert.Equal(t, []string{"1 rows: 1 B latency=25 us"}, figures(read(t, inPieces)))
	}
}

func TestSizesThatStartAgainAreAnotherRun(t *testing.T) {
	assert.Equal(t, []string{"2 rows: 1 B latency=1 us", "1 rows: 1 B latency=3 us"}, figures(read(t, "# Size Latency (us)\n1 1\n2 2\n1 3")))
}

func TestOurOwnTableCanBeRead(t *testing.T) {
	runs := read(t, render(t, Table, example, exampleRows...))
	assert.Equal(t, []string{"2 rows: 0 B bandwidth=0 MB/s rate=1.5e+06 messages/s"}, figures(runs))
	assert.Equal(t, "Example", runs[0].Title)
}

func TestBadFilesAreRefusedWithTheirLine(t *testing.T) {
	const table = "# OSU MPI Latency Test\n# Size Latency (us)\n1 0.5\n"
	document := stored(t, "version1.json")
	change := func(from, to string) string { return document + strings.Replace(document, from, to, 1) }
	for text, want := range map[string]string{
		"":                                "file has no results",
		"size,latency (us)\n1,0.5\n":      "file has no results",
		"# Size Latency (us)\nSegfault\n": "file has no results",
		"0: # Size Latency (us)\n1: hello\n0: 2\n": "file:3: the table has 2 columns",
		table + "2\n":                          "file:4: the table has 2 columns, and this line 1",
		table + "\n2 0,5\n":                    `file:5: "latency" is "0,5", and must be a number`,
		table + "1K 0.5\n":                     `file:4: "size" is "1K", and must be a whole number`,
		table + "-2 0.5\n":                     "file:4: -2 is not a message size",
		table + "2 NaN\n":                      `file:4: "latency" is NaN`,
		"# Size" + strings.Repeat(" a(b)", 64): "file:1: the table has over 64 columns",
		"\n{}":                                 "file:2: want a run from",
		strings.Split(document, "go")[0]:       "file:9: the JSON is cut short",
		change(`"hosts": 2`, `"hosts" 2`):      "file:28: invalid character",
		change(`"hosts": 2`, `"hosts": "two"`): `file:28: the field "Setting.hosts" cannot be a JSON string`,
		change(`"version": 1`, `"version": 2`): "file:23: the run has format version 2",
		change(`"rate": 75352.04`, `"r": 1`):   `file:23: row 2 of this run: it has no value for "rate"`,
		change("75352.04", "null"):             "file:23: a value in this run is null",
		change(`"size": 0, `, ""):              "file:23: row 1 of this run: it has no size",
	} {
		_, err := Read("file", strings.NewReader(text))
		assert.ErrorContains(t, err, want)
	}
}

type endless struct{ read int }

func (e *endless) Read(b []byte) (int, error) {
	e.read += len(b)
	return len(b), nil
}

func TestALongFileIsRefusedUnread(t *testing.T) {
	var file endless
	_, err := Read("file", &file)
	require.ErrorContains(t, err, "file is over 4 MiB")
	assert.Equal(t, maxFileSize+1, file.read)
}

// FuzzRead checks that whatever is accepted is a sound run, which can be stored as JSON.
func FuzzRead(f *testing.F) {
	f.Add(stored(f, "osu.log"))
	f.Add(stored(f, "version1.json"))
	f.Add("[0] # Size Latency (us)\n 1: {\"benchmark\"\n[1,0]<stdout>:\n[0] 1 2")
	f.Fuzz(func(t *testing.T, text string) {
		runs, err := Read("file", strings.NewReader(text))
		require.NotEqual(t, err == nil, len(runs) == 0)
		for _, run := range runs {
			run.Version = version
			require.NoError(t, run.check())
			require.NoError(t, NewWriter(io.Discard, JSON, run).Finish())
		}
	})
}
