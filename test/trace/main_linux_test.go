// Package trace_test tests `volley trace` on the running kernel, with causes of delay that it plants.
package trace_test

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/ranks"
	"github.com/volley/volley/internal/testing/testenv"
)

func TestMain(m *testing.M) {
	harness.Main(m, harness.Programs{
		"ring": ranks.Ring, "spawn": spawn,
		"compute": compute, "yield": yield, "touch": touch, "pagein": pageIn, "hop": hop, "call": call, "obey": obey,
		"pingpong": pingPong, "unheard": unheard,
	})
}

// forever is the context of ranks, which the harness's watchdog ends from outside.
var forever = context.Background()

// tracing returns the command line of `volley trace`. Each word is a string, a number or a list of strings.
func tracing(t *testing.T, words ...any) []string {
	t.Helper()
	if _, err := os.Stat("/sys/kernel/btf/vmlinux"); err != nil || os.Geteuid() != 0 {
		testenv.Missing(t, "this test needs root, and a kernel with BTF")
	}
	command := harness.Volley("trace")
	for _, word := range words {
		if list, isList := word.([]string); isList {
			command = append(command, list...)
		} else {
			command = append(command, fmt.Sprint(word))
		}
	}
	return command
}

// traced runs `volley trace`, which must succeed.
func traced(t *testing.T, words ...any) report {
	t.Helper()
	return reportOf(t, harness.Start(t, tracing(t, words...)))
}

func reportOf(t *testing.T, p *harness.Process) report {
	t.Helper()
	result := p.Wait().OK(t)
	r := report{t, result.Stdout + result.Stderr}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(r.text)
		}
	})
	return r
}

// A report is all that the command printed.
type report struct {
	t    *testing.T
	text string
}

// find returns the first group of a pattern, which must match.
func (r report) find(pattern string) string {
	r.t.Helper()
	match := regexp.MustCompile("(?m)" + pattern).FindStringSubmatch(r.text)
	require.NotNil(r.t, match, "no match for %s", pattern)
	return match[1]
}

// details returns a subject's own paragraph.
func (r report) details(subject string) report {
	r.t.Helper()
	return report{r.t, r.find(`^(` + subject + `: .*\n(?: .*\n)*)`)}
}

func (r report) cell(subject, column string) string {
	r.t.Helper()
	cells := strings.Fields(r.find(`^ +` + subject + `  (.*)`))
	for i, name := range strings.Fields(r.find(`^ +(ran .*)`)) {
		if name == column {
			return cells[i]
		}
	}
	require.Failf(r.t, "no such column", "%q", column)
	return ""
}

func (r report) count(subject, column string) int {
	r.t.Helper()
	return number(r.cell(subject, column))
}

func (r report) duration(text string) time.Duration {
	r.t.Helper()
	d, err := time.ParseDuration(text)
	require.NoError(r.t, err)
	return d
}

func number(text string) int {
	n, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil {
		panic(err)
	}
	return n
}

// favoured runs a command at a priority that a loaded machine cannot drown. It must be in a session of the test's own making.
func favoured(nice int, command ...string) []string {
	// Not every kernel schedules a session as a group.
	return append(harness.Shell(`echo $0 >/proc/self/autogroup; exec nice -n $0 "$@"`, strconv.Itoa(nice)), command...)
}

// cpus returns two of the CPUs that this process may use.
func cpus(t *testing.T) (first, second string) {
	t.Helper()
	var mask unix.CPUSet
	require.NoError(t, unix.SchedGetaffinity(0, &mask))
	if mask.Count() < 2 {
		testenv.Missing(t, "this test needs two CPUs")
	}
	var found []string
	for cpu := 0; len(found) < 2; cpu++ {
		if mask.IsSet(cpu) {
			found = append(found, strconv.Itoa(cpu))
		}
	}
	return found[0], found[1]
}
