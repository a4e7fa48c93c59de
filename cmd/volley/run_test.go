package main

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/launch"
	"github.com/volley/volley/internal/launch/hostfile"
)

func TestParseRun(t *testing.T) {
	t.Setenv("PASSED", "on")
	var warnings strings.Builder
	job, err := parseRun(strings.Fields(`--bind-to core -np 2 --tag-output --timeout 1.5 --grace=20ms
		-x A=b=c -x PASSED -x SURELY_NOT_SET --param nonesuch=1 first -n 9 --timeout : -n 3 second`), &warnings)
	require.NoError(t, err)
	assert.Equal(t, launch.Job{
		Programs: []launch.Program{
			{Path: "first", Args: []string{"-n", "9", "--timeout"}, N: 2},
			{Path: "second", Args: []string{}, N: 3},
		},
		Env:       []string{"A=b=c", "PASSED=on", "VOLLEY_NONESUCH=1", "VOLLEY_WARNED_OF=nonesuch"},
		Bind:      launch.BindCore,
		TagOutput: true,
		Timeout:   1500 * time.Millisecond,
		Grace:     20 * time.Millisecond,
		Silence:   10 * time.Second,
	}, job.Job)
	assert.Contains(t, warnings.String(), `unknown parameter "nonesuch"`)
	assert.Contains(t, warnings.String(), `"SURELY_NOT_SET", which is not set`)
}

func parse(t *testing.T, line string) runRequest {
	t.Helper()
	request, err := parseRun(strings.Fields(line), io.Discard)
	require.NoError(t, err, line)
	return request
}

func TestOtherLaunchersSpellings(t *testing.T) {
	t.Setenv("PASSED", "on")
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("hosts", []byte("a\nb:2\n"), 0o600))
	for own, others := range map[string][]string{
		"--host a,b:2":                       {"-H a,b:2,", "-hosts a -hosts b:2", "-f hosts", "-machinefile hosts", "--hostfile=hosts", "-f hosts -H a,b:2"},
		"--tag-output":                       {"-l", "-prepend-rank"},
		"-x A=-1 -x PASSED":                  {"-genv A -1 -genvlist PASSED", "-genv A=-1 -genv PASSED on"},
		"--wdir d":                           {"-wd d"},
		"--map-by ppr:1:node":                {"-pernode", "-npernode 1", "-N 1"},
		"--map-by node:NOOVERSUBSCRIBE":      {"-bynode --nooversubscribe", "--map-by :nooversubscribe --map-by node"},
		"--bind-to socket --report-bindings": {"--bind-to package --display bindings", "-bind-to-socket -report-bindings"},
		"--launch-agent rsh":                 {"-launcher rsh", "-launcher-exec rsh -launcher ssh"},
		"--param tcp_if=lo":                  {"-iface lo"},
		"":                                   {"--oversubscribe", "--allow-run-as-root", "--map-by slot:OVERSUBSCRIBE", "-q"},
	} {
		for _, other := range others {
			assert.Equal(t, parse(t, own+" -n 1 app"), parse(t, other+" -np 1 app"), other)
		}
	}
}

func TestOverloadInAnyOrder(t *testing.T) {
	for flags, refused := range map[string]bool{
		"":                true,
		"--oversubscribe": false,
		"--bind-to core:overload-allowed --nooversubscribe": false,
		"--nooversubscribe --bind-to core:overload-allowed": false,
		"--bind-to core:no-overload --oversubscribe":        true,
	} {
		assert.Equal(t, refused, parse(t, flags+" --map-by :PE=2 -n 1 app").Bind.NoOverload, flags)
	}
}

func TestFlagsOfOneProgram(t *testing.T) {
	t.Setenv("PASSED", "on")
	dir, err := filepath.Abs("d")
	require.NoError(t, err)
	job := parse(t, "-H a -x ALL=1 -env FIRST 1 -wdir /w one : -H b:2 -x PASSED -genv ALSO 1 -wdir d two : -n 3 three").Job
	assert.Equal(t, []launch.Program{
		{Path: "one", Args: []string{}, Env: []string{"FIRST=1"}},
		{Path: "two", Args: []string{}, Env: []string{"PASSED=on"}, Dir: dir, Hosts: []hostfile.Entry{{Name: "b", Slots: 2}}},
		{Path: "three", Args: []string{}, N: 3},
	}, job.Programs)
	assert.Equal(t, []string{"ALL=1", "ALSO=1"}, job.Env)
	assert.Equal(t, "/w", job.Dir)

	job = parse(t, "-wdir /a -n 1 one : -wdir /b -n 1 two").Job
	assert.Equal(t, []string{"", "/a", "/b"}, []string{job.Dir, job.Programs[0].Dir, job.Programs[1].Dir})
}

func TestPassingOnEveryVariable(t *testing.T) {
	t.Setenv("PASSED", "on")
	t.Setenv("HOSTNAME", "here")
	env := parse(t, "-genv PASSED off -genvall -n 1 app").Env
	assert.Contains(t, env, "PASSED=on")
	assert.Equal(t, "PASSED=off", env[len(env)-1])
	assert.NotContains(t, env, "HOSTNAME=here")
}

func TestAdviceNamesRealFlagsAndParameters(t *testing.T) {
	p := &runParser{flags: newRunFlagSet()}
	p.declare()
	documented, err := os.ReadFile("../../docs/parameters.md") // which has those of every build
	require.NoError(t, err)
	for _, row := range slices.Concat(flagAdvice, mcaAdvice) {
		for name := range strings.FieldsSeq(row.names) {
			assert.Nil(t, p.flags.Lookup(name), "%s is a flag", name)
		}
		if _, rest, found := strings.Cut(row.advice, "--param "); found {
			name, _, _ := strings.Cut(strings.Fields(rest)[0], "=")
			assert.Contains(t, string(documented), "\n| `"+name+"` |")
		}
	}
}

func TestParseRunErrors(t *testing.T) {
	for args, want := range map[string]string{
		"":                               "program to run is missing",
		"-n 2":                           "program to run is missing",
		"-n 2 a :":                       "program to run is missing",
		"-n 2 : -n 2 a":                  "program to run is missing",
		"a":                              `number of ranks before "a"`,
		"-n 2 a : b":                     `number of ranks before "b"`,
		"-n":                             "needs an argument: -n",
		"-n 0 a":                         "from 1 to 131072",
		"-n 131073 a":                    "from 1 to 131072",
		"-n a":                           `invalid value "a" for flag -n`,
		"--nonesuch -n 1 a":              "not defined: -nonesuch",
		"--bind-to moon -n 1 a":          "none, share, hwthread, core",
		"--timeout -1 -n 1 a":            "above zero",
		"--timeout NaN -n 1 a":           "above zero",
		"--param wait -n 1 a":            "name=value",
		"--map-by rack -n 1 a":           "want slot, node",
		"--host -oProxyCommand=x -n 1 a": "not a host's name",
		"--host a,,b -n 1 a":             "not a host's name",
		"--hostfile /no/such -n 1 a":     "no such file",
		"-H n[1-5000] a":                 "past the limit of 4096 hosts",
		"-genv A":                        "NAME VALUE",
		"-ppn 0 a":                       "from 1 to 4096",
		"--map-by ppr:2 a":               "want ppr:N:node",
		"--map-by ppr:x:node a":          "from 1 to 4096",
		"--map-by socket:span -n 1 a":    "use --map-by node",
		"--map-by slot:PE=2 --bind-to socket -n 1 a": "leave out --bind-to socket",
		"--map-by numa --bind-to share -n 1 a":       "use --bind-to core",
		"-npersocket 1 -npernode 2 a":                "use it alone, or -ppn with --map-by socket",
		"-ppn 2 -npersocket 1 a":                     "use it alone",
		"-npersocket 2 --map-by core -n 1 a":         "use it alone",
		"--map-by :PE=1 --bind-to core:2 -n 1 a":     "give the count once",
		"--bind-to share:2 -n 1 a":                   "needs a part to bind to",
		"--bind-to share:no-overload -n 1 a":         "needs a part to bind to",
		"--rank-by node -n 1 a":                      "give the order to --map-by",
		"-launcher fork -n 1 a":                      "--launch-agent",
		"-np16 a":                                    "use -np 16, with a space",
		"--ntasks-per-node=2 a":                      "--ntasks-per-node is not supported: use -ppn",
		"--leave-session-attached -n 1 a":            "use --param verbose=on",
		"-rf ranks a":                                "-rf is not supported: list the hosts",
		"--mca btl self,vader,tcp -n 1 a":            "use --param btl=self,shm,tcp",
		"--mca btl ^openib -n 1 a":                   "use --param btl=^verbs",
		"-mca btl_tcp_if_exclude lo,docker0 a":       "use --param tcp_if=^lo,docker0",
		"--mca pml ucx -n 1 a":                       "use --param mtl=ucx",
		"--mca pml yalla -n 1 a":                     "use --param pml, with a value",
		"--mca coll_hcoll_enable 0 -n 1 a":           `no parameter for "coll_hcoll_enable"`,
		"--mca":                                      "no parameter",
		"--launch-agent= -n 1 a":                     "want a command",
		"-x =v -n 1 a":                               "NAME=value",
		"-n 1 a : --tag-output -n 1 b":               "before the first program",
		"-n 1 a : -n 1 b : -ppn 2 c":                 "before the first program",
	} {
		_, err := parseRun(strings.Fields(args), io.Discard)
		assert.ErrorContains(t, err, want, "volley run %s", args)
	}
}

func TestHostsOfAllProgramsAreLimitedTogether(t *testing.T) {
	_, err := parseRun(strings.Fields(strings.Repeat("-H n[1-4096] a : ", 129)+"b"), io.Discard)
	assert.ErrorContains(t, err, "more than 524288 entries")
}

// FuzzParseRun checks that an accepted command line is a job that can be tried.
func FuzzParseRun(f *testing.F) {
	f.Add("--bind-to share --timeout 3 -x A=b --param wait=spin -n 2 a b : -np 1 -- c")
	f.Add("-H a:2,n[1-2] --map-by ppr:1:node:PE=2,oversubscribe -genv A -1 a : -H b -env B=2 -wd d b")
	f.Fuzz(func(t *testing.T, line string) {
		args := strings.Split(line, " ")
		if strings.Contains(line, "file") || slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(strings.TrimLeft(arg, "-")+"=", "f=") }) {
			return // it would read any file that it can name
		}
		job, err := parseRun(args, io.Discard)
		if err != nil {
			return
		}
		require.NotEmpty(t, job.Programs)
		for _, program := range job.Programs {
			require.True(t, program.N >= 0 && program.N <= launch.MaxJobRanks)
			require.Contains(t, args, program.Path)
			require.NotContains(t, program.Args, ":")
		}
		for _, variable := range job.Env {
			require.Positive(t, strings.Index(variable, "="))
		}
		require.GreaterOrEqual(t, min(job.Timeout, job.Grace), time.Duration(0))
	})
}
