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

// wholeJobRounds limits the rounds of a group that times whole jobs, since an MPI takes seconds over each.
const wholeJobRounds = 3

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
	for _, tc := range g.cases {
		if word := c.word(tc); word != "" && !slices.Contains(command, word) {
			command = append(command, word)
		}
	}
	start := time.Now()
	text, err := output(ctx, command...)
	figures := parseFigures(text)
	if g.wholeJob() && err == nil {
		figures[c.word(g.cases[0])] = time.Since(start).Seconds()
	}
	for _, tc := range g.cases {
		if figure, found := figures[c.word(tc)]; found {
			s.figures[tc] = append(s.figures[tc], figure)
		}
	}
	return err
}

// word returns the argument that makes the library's program run a case. It is empty if there is nothing to run.
func (c library) word(tc testCase) string {
	switch {
	case tc.test == "launch", tc.test == "threads" && tc.n > 1 && c.oneThread:
		return ""
	case c.name == "volley":
		return tc.String()
	}
	return tc.plain().String()
}

// parseFigures reads the lines "WORD FIGURE" of a job's output, and skips all others.
func parseFigures(text string) map[string]float64 {
	figures := map[string]float64{}
	for line := range strings.Lines(text) {
		word, number, _ := strings.Cut(strings.TrimSpace(line), " ")
		if figure, err := strconv.ParseFloat(number, 64); err == nil && figure >= 0 && !math.IsInf(figure, 0) {
			figures[word] = figure
		}
	}
	return figures
}

// measure runs the libraries in turn. An MPI that fails is reported, and left out of the later rounds.
func (f *suite) measure(ctx context.Context, g group, rounds int, budget time.Duration) (scores []score, floors []float64, err error) {
	libraries := slices.DeleteFunc(slices.Clone(f.libraries), func(c library) bool { return c.launcher(g) == nil })
	for _, c := range libraries {
		scores = append(scores, score{c.name, map[testCase][]float64{}})
	}
	if g.wholeJob() {
		rounds = min(rounds, wholeJobRounds)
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
