package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// commandTimeout bounds one command, in addition to the time budget of its cases.
const commandTimeout = 5 * time.Minute

// output runs a command, and returns its standard output. An error includes its standard error.
func output(ctx context.Context, command ...string) (string, error) {
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env = append(os.Environ(), "UCX_NET_DEVICES=lo")
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // so that a launcher ends its ranks
	cmd.WaitDelay = 10 * time.Second
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", strings.Join(command, " "), cmp.Or(ctx.Err(), err), strings.TrimSpace(stderr.String()))
	}
	return string(stdout), err
}

// A score is one library's figures in a group, one for each case and round.
type score struct {
	name    string
	figures map[testCase][]float64
}

// kept returns the second best figure, because the best may come from a rare placement on neighbouring cores.
func (s score) kept(c testCase) (figure float64, found bool) {
	sorted := slices.Sorted(slices.Values(s.figures[c]))
	if c.moreIsBetter() {
		slices.Reverse(sorted)
	}
	if len(sorted) == 0 {
		return 0, false
	}
	return sorted[min(1, len(sorted)-1)], true
}

// run runs one job, and adds the cases that it finished to the score.
func (c library) run(ctx context.Context, g group, budget time.Duration, s score) error {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout+4*budget*time.Duration(len(g.cases)))
	defer cancel()
	command := append(c.launcher(g), c.program, fmt.Sprint(budget.Seconds()))
	asked := map[string]testCase{}
	for _, tc := range g.cases {
		word := tc.String()
		if c.name != "volley" {
			word = strings.Replace(word, "+alloc", "", 1)
		}
		if tc.test != "launch" && (tc.test != "threads" || tc.n == 1 || !c.oneThread) {
			command, asked[word] = append(command, word), tc
		}
	}
	start := time.Now()
	text, err := output(ctx, command...)
	if launch := g.cases[0]; launch.test == "launch" && err == nil {
		s.figures[launch] = append(s.figures[launch], time.Since(start).Seconds())
	}
	for line := range strings.Lines(text) {
		word, number, _ := strings.Cut(strings.TrimSpace(line), " ")
		tc, known := asked[word]
		if figure, err := strconv.ParseFloat(number, 64); known && err == nil {
			s.figures[tc] = append(s.figures[tc], figure)
		}
	}
	return err
}

// measure runs the libraries in turn. An MPI that fails is reported, and left out of the later rounds.
func (f *suite) measure(ctx context.Context, g group, rounds int, budget time.Duration) (scores []score, floors []float64, err error) {
	libraries := slices.DeleteFunc(slices.Clone(f.libraries), func(c library) bool { return c.launcher(g) == nil })
	for _, c := range libraries {
		scores = append(scores, score{c.name, map[testCase][]float64{}})
	}
	failed := make([]bool, len(libraries))
	for range rounds {
		floors = append(floors, f.measureFloor(ctx))
		for i, c := range libraries {
			if failed[i] {
				continue
			}
			err := c.run(ctx, g, budget, scores[i])
			if err != nil && (i == 0 || ctx.Err() != nil) {
				return nil, nil, err
			}
			if err != nil {
				failed[i] = true
				fmt.Fprintf(os.Stderr, "compare: %s leaves the group %s: %v\n", c.name, g.name, err)
			}
		}
	}
	return scores, floors, nil
}

// measureFloor returns the µs that a cache line takes from core to core, or +Inf if two cores are not free.
func (f *suite) measureFloor(ctx context.Context) float64 {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	text, _ := output(ctx, f.floor)
	floor, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil {
		return math.Inf(1)
	}
	return floor
}
