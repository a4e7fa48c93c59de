package bench_test

import (
	"encoding/json"
	"image/png"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/harness"
)

func TestCheckWithoutALauncher(t *testing.T) {
	t.Chdir(t.TempDir())
	result := run(t, "bench check -n 3 --heatmap map.png --json check.json").OK(t)
	assert.Empty(t, result.Stderr)
	assert.Regexp(t, ` 3 +`+localTransport()+` .* ok\n\nAll ranks are on one host.*\nPassed: 2 of 2 pairs ok`, result.Stdout)
	picture, err := os.Open("map.png")
	require.NoError(t, err)
	defer picture.Close()
	_, err = png.Decode(picture)
	assert.NoError(t, err)

	plot := run(t, "bench plot -o plot.svg check.json")
	assert.Equal(t, 1, plot.Status, "it is no benchmark's run")
}

func TestCheckWritesOnlyJSONToStandardOutput(t *testing.T) {
	var report map[string]any
	require.NoError(t, json.Unmarshal([]byte(run(t, "bench check --json - --param btl=tcp").OK(t).Stdout), &report))
	assert.Subset(t, report, map[string]any{"format": "volley-check", "version": 1.0, "passed": true, "findings": []any{}})
}

func TestCheckRefusesBadRequestsBeforeItRuns(t *testing.T) {
	t.Chdir(t.TempDir())
	refused := func(line []string, want string) {
		result := harness.Start(t, line).Wait()
		assert.Equal(t, 2, result.Status, line)
		assert.Contains(t, result.Stderr, want)
		assert.Empty(t, result.Stdout)
	}
	for flags, want := range map[string]string{
		"-n 1":                          "at least 2",
		"--slow 100":                    "from 0 to 99",
		"--heatmap map.gif":             ".svg or .png",
		"--heatmap a.svg -json ./a.svg": "the same file",
		"--json absent/check.json":      `cannot write "absent/check.json": no such file`,
		"--heatmap /dev/null/map.svg":   "not a directory",
		"--json .":                      "it is a directory",
		"--param btl=pigeon":            `no transport "pigeon"`,
		"node1":                         "unexpected argument",
	} {
		refused(command("bench check "+flags), want)
	}
	refused(harness.Job(2, command("bench check --json absent/check.json")), "cannot write")
	refused(harness.Job(2, command("bench check -n 3")), "the launcher started 2")
	refused(harness.Job(1, command("bench check")), "at least 2 ranks")
	left, err := os.ReadDir(".")
	require.NoError(t, err)
	assert.Empty(t, left)
}
