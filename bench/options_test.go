package bench

import (
	"flag"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// parse reads a command line: a benchmark's name, then its flags.
func parse(line string) (*Benchmark, error) {
	b, _, err := parseFlags(line)
	return b, err
}

func parseFlags(line string) (*Benchmark, *flag.FlagSet, error) {
	args := strings.Fields(line)
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	b, err := New(args[0], flags)
	if err != nil {
		return nil, flags, err
	}
	return b, flags, b.Parse(flags, args[1:])
}

func mustParse[M method](t *testing.T, line string) (*Benchmark, M) {
	t.Helper()
	b, err := parse(line)
	require.NoError(t, err)
	return b, b.method.(M)
}

func TestSizes(t *testing.T) {
	for text, want := range map[string][]int{
		"8":     {1, 2, 4, 8},
		":5":    {1, 2, 4},
		"0:2":   {0, 1, 2},
		"0:0":   {0},
		"3:20":  {3, 6, 12},
		"1M:":   {1 << 20, 2 << 20, 4 << 20},
		"1g:1g": {1 << 30},
	} {
		r, err := defaultSizes.with(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, r.all(), text)
	}
}

func TestDefaultsAreOSUs(t *testing.T) {
	for line, want := range map[string][2]rounds{
		"latency":         {{100, 10000}, {10, 1000}},
		"multi_lat":       {{100, 10000}, {10, 1000}},
		"latency_mt -x 0": {{0, 10000}, {0, 1000}},
		"bw":              {{10, 100}, {2, 20}},
		"bibw":            {{10, 100}, {2, 20}},
		"mbw_mr -i 7":     {{10, 7}, {2, 7}},
	} {
		_, s := mustParse[*sweep](t, line)
		assert.Equal(t, want, [2]rounds{s.roundsFor(8192), s.roundsFor(8193)}, line)
	}
	_, s := mustParse[*sweep](t, "bw")
	assert.Equal(t, 64, s.window)
	assert.Equal(t, sizeRange{1, 4194304}, s.sizes)
	for line, want := range map[string]threadCounts{"latency_mt": {1, 2}, "latency_mt -t 4": {1, 4}, "latency_mt -t 4:6": {4, 6}} {
		_, s := mustParse[*sweep](t, line)
		assert.Equal(t, want, s.threadCounts, line)
	}
}

func TestBadFlagsNameTheCause(t *testing.T) {
	for line, want := range map[string]string{
		"latencyy":                `no benchmark is named "latencyy"`,
		"latency -m 2g":           "-m: want a size from 0 to 1073741824 bytes",
		"latency -m -1:8":         "-m: want a size",
		"latency -m 1:2:4":        "-m: want a size",
		"latency -m :":            "-m: want a size",
		"latency -m 16:8":         "the smallest size, 16, is above the largest, 8",
		"latency -i 0":            "-i: want a whole number from 1 to",
		"latency -x -1":           "-x: want a whole number from 0 to",
		"latency -W 8":            "not defined: -W",
		"latency --format xml":    "want one of [table csv json]",
		"latency --style fast":    "-style: want one of [plain select reader goroutine listener pending locked]",
		"bw --style select":       "not defined: -style",
		"bw -W 65537":             "-W: want a whole number from 1 to 65536",
		"latency_mt -t 2:":        "-t: want a whole number from 1 to 1024",
		"latency_mt -t 1025:1":    "-t: want a whole number from 1 to 1024",
		"init -m 8":               "not defined: -m",
		"bw -i 99999999999999999": "-i: want a whole number",
	} {
		_, err := parse(line)
		require.ErrorContains(t, err, want, line)
	}
}

func TestValidate(t *testing.T) {
	for _, c := range []struct {
		line  string
		ranks int
		want  string
	}{
		{"latency", 3, "latency needs exactly 2 ranks, not 3"},
		{"latency_mt", 4, "latency_mt needs exactly 2 ranks, not 4"},
		{"mbw_mr", 1, "mbw_mr needs an even number of ranks, not 1"},
		{"bibw -c -m 32M", 2, "4096 MiB of buffers in one rank, and the limit is 2048 MiB"},
		{"latency_mt -m 1g", 2, "4096 MiB of buffers"},
		{"multi_lat -z -i 5000001", 4, "10000002 times for -z, and the limit is 10000000"},
		{"multi_lat -z -i 5000000", 4, ""},
		{"latency -m 1g -i 1000000000", 2, ""},
		{"bibw -c", 2, ""},
		{"barrier", 1, "barrier needs at least 2 ranks, not 1"},
		{"allreduce -m 0:3", 2, "a positive multiple of 4 bytes"},
		{"reduce -m 6:7", 2, "a positive multiple of 4 bytes"},
		{"alltoall -m 8:8 -M 31", 4, "has no size whose buffers fit"},
		{"alltoall", 1025, "2050 MiB of buffers in one rank, and the limit is 2048 MiB"},
		{"gather -m 1g", 2, "3072 MiB of buffers"},
		{"scatter -m 1g", 2, "3072 MiB of buffers"},
		{"barrier -z -i 10000001", 2, "10000001 times for -z"},
		{"barrier -z -i 10000000", 64, ""},
		{"alltoall", 1024, ""},
		{"alltoall -M 512M", 4096, ""},
		{"allreduce -m 1g", 4096, ""},
	} {
		b, err := parse(c.line)
		require.NoError(t, err)
		if err := b.Validate(c.ranks); c.want == "" {
			require.NoError(t, err, c.line)
		} else {
			require.ErrorContains(t, err, c.want, c.line)
		}
	}
}

func FuzzParseSizes(f *testing.F) {
	for _, seed := range []string{"8", "0:1g", "4k:", ":", "9:1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if r, err := defaultSizes.with(text); err == nil {
			sizes := r.all()
			require.NotEmpty(t, sizes)
			assert.GreaterOrEqual(t, sizes[0], 0)
			assert.LessOrEqual(t, sizes[len(sizes)-1], maxSize)
		}
	})
}

func FuzzParseCrew(f *testing.F) {
	for _, seed := range []string{"4", "4:6", "2:", "0:1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if c, err := parseThreadCounts(text); err == nil {
			assert.Positive(t, min(c.senders, c.receivers))
			assert.Less(t, c.senders*c.receivers, collectTag)
		}
	})
}
