package bench

import (
	"flag"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// respelt returns the flags that a command line sets, as they are passed to the ranks.
func respelt(line string) (string, error) {
	_, flags, err := parseFlags(line)
	words := strings.Fields(line)[:1]
	flags.Visit(func(f *flag.Flag) { words = append(words, "-"+f.Name+"="+f.Value.String()) })
	return strings.Join(words, " "), err
}

func TestOSUsSpellings(t *testing.T) {
	for line, want := range map[string]string{
		"bw --message-size 8:16 --iterations=5 --warmup 2 --window-size 4": "bw -W=4 -i=5 -m=8:16 -x=2",
		"bw -m8:8 -i5 -x0 -W4 H H":                     "bw -W=4 -i=5 -m=8:8 -x=0",
		"bw -m:64 --iter 5 --validation -- H H":        "bw -c=true -i=5 -m=:64",
		"bw -bsingle -T MPI_CHAR --print-rate=1 -u 0":  "bw",
		"osu_latency --tail-lat H H":                   "osu_latency -z=50,99,99.9",
		"latency -z50,90,99":                           "latency -z=50,90,99",
		"latency --tail-lat=99.9,1 -idle 2":            "latency -idle=2 -z=99.9,1",
		"latency -z=false":                             "latency -z=false",
		"latency_mt -t2:4":                             "latency_mt -t=2:4",
		"reduce -fzm 8 -k fixed:0 -T mpi_int":          "reduce -f=true -m=8 -z=50,99,99.9",
		"bcast --full --mem-limit 1024 -ci3":           "bcast -M=1024 -c=true -f=true -i=3",
		"put_bw -s flush -w allocate":                  "put_bw",
		"topic --warmup 1s --in-place --dial -m8 -m16": "topic -dial=-m8 -in-place=true -m=16 -warmup=1s",
	} {
		got, err := respelt(line)
		require.NoError(t, err, line)
		assert.Equal(t, want, got)
	}
}

func TestWhatOSUHasAndVolleyLacksIsExplained(t *testing.T) {
	for line, want := range map[string]string{
		"bw D D":                "host's memory: give H H",
		"bw H D":                "host's memory: give H H",
		"bw H":                  `unexpected argument "H"`,
		"bw -d cuda D D":        "(--accelerator) is not offered",
		"bw -b multiple":        "can only be single",
		"bw -bmultiple":         "can only be single",
		"bw -b":                 "can only be single",
		"allreduce -T mpi_char": "can only be mpi_int",
		"bcast -fl":             "(--in-place) is not offered",
		"bw --graph=png":        "volley bench plot",
		"bw -idle 2":            "not defined: -idle",
		"bw --va":               "not defined: -va",
		"bw -clog:dir":          "not defined: -clog:dir",
		"bw --iterations":       "needs an argument: -i",
		"latency -z0":           "percentiles from 0.1 to 100",
		"latency -z50,50":       "different percentiles",
		"latency -z99.99":       "percentiles from 0.1 to 100",
		"latency -z=NaN":        "percentiles from 0.1 to 100",
		"latency -help":         flag.ErrHelp.Error(),
		"latency -h":            flag.ErrHelp.Error(),
	} {
		_, err := parse(line)
		assert.ErrorContains(t, err, want, line)
	}
}

// FuzzParse checks that the ranks read what is passed to them as the command did.
func FuzzParse(f *testing.F) {
	f.Add("-fz50,99.9 --iter=5 -m8:8 -T mpi_char -- H H")
	f.Add("-z=false - --= -=")
	f.Fuzz(func(t *testing.T, args string) {
		if passed, err := respelt("bcast " + args); err == nil {
			again, err := respelt(passed)
			require.NoError(t, err)
			assert.Equal(t, passed, again)
		}
	})
}
