package bench_test

import (
	"image/png"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/harness"
)

const osuTable = "# OSU MPI Latency Test v7.5\r\n# Size\tAvg Latency(us)\r\n\r\n1\t0.30\r\n8\t0.35\r\n"

func TestPlot(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.Mkdir("old", 0o777))
	for name, text := range map[string]string{
		"ours.json":    run(t, "bench latency -m 8 -i 2 -z --format json").OK(t).Stdout,
		"osu.txt":      osuTable,
		"old/osu.txt":  osuTable,
		"damaged.txt":  osuTable + "16 fast\n",
		"existing.svg": "precious",
	} {
		require.NoError(t, os.WriteFile(filepath.FromSlash(name), []byte(text), 0o666))
	}
	contents := func(name string) string {
		text, err := os.ReadFile(name)
		require.NoError(t, err)
		return string(text)
	}

	assert.Empty(t, run(t, "bench plot ours.json osu.txt old/osu.txt -o all.svg").OK(t).Stderr)
	for _, text := range []string{"ours", "osu.txt", "old/osu.txt", "latency (µs)", "8 B"} {
		assert.Equal(t, 1, strings.Count(contents("all.svg"), ">"+text+"</text>"), text)
	}

	harness.Start(t, command("bench plot -o piped.PNG --label MPI -"), func(cmd *exec.Cmd) { cmd.Stdin = strings.NewReader(osuTable) }).Wait().OK(t)
	_, err := png.Decode(strings.NewReader(contents("piped.PNG")))
	require.NoError(t, err)

	for line, want := range map[string]string{
		"ours.json":            "give -o",
		"-o ours.json osu.txt": "ends in .svg or .png",
		"-o existing.svg":      "a run to plot is missing",
		"-o existing.svg --label a osu.txt osu.txt":  "once for each of the 2 files",
		"-o existing.svg absent.txt":                 "absent.txt: no such file",
		"-o existing.svg damaged.txt":                `damaged.txt:6: "latency" is "fast"`,
		"-o existing.svg --column p99 ours.json old": "old: is a directory",
		"-o existing.svg --column p98 ours.json":     `only ["latency" "p50" "p99" "p99.9"]`,
		"-o absent/new.svg osu.txt":                  "absent/new.svg: no such file",
	} {
		result := run(t, "bench plot "+line)
		assert.NotZero(t, result.Status, line)
		assert.Contains(t, result.Stderr, want, line)
	}
	assert.Equal(t, "precious", contents("existing.svg"))
}

func TestPlotOfATaggedRunInOSUsSpelling(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, format := range []string{"table", "json"} {
		job := harness.Job(2, command("bench osu_bw -m8:16 --iterations 2 -z50,90 --format "+format+" H H"), "--tag-output")
		require.NoError(t, os.WriteFile(format, []byte(harness.Start(t, job).Wait().OK(t).Stdout), 0o666))
	}
	assert.Empty(t, run(t, "bench plot -o run.svg --column p90 table json").OK(t).Stderr)
}
