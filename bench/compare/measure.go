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

// patience bounds one command, besides the time that its cases are to take.
const patience = 5 * time.Minute

// output runs a command. An error has what it wrote to standard error.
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

// A score is one contestant's figures in a group, one for each case and round.
type score struct {
	name    string
	figures map[testCase][]float64
}

// kept returns the second best, because cores can flip between a near and a far placement.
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

// play runs one job, and adds the cases that it finished to the score.
func (c contestant) play(ctx context.Context, g group, budget time.Duration, s score) error {
	ctx, cancel := context.WithTimeout(ctx, patience+4*budget*time.Duration(len(g.cases)))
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

// measure has the contestants take turns. A peer that fails is reported, and plays no more.
func (f *field) measure(ctx context.Context, g group, rounds int, budget time.Duration) (scores []score, floors []float64, err error) {
	players := slices.DeleteFunc(slices.Clone(f.contestants), func(c contestant) bool { return c.launcher(g) == nil })
	for _, c := range players {
		scores = append(scores, score{c.name, map[testCase][]float64{}})
	}
	failed := make([]bool, len(players))
	for range rounds {
		floors = append(floors, f.measureFloor(ctx))
		for i, c := range players {
			if failed[i] {
				continue
			}
			err := c.play(ctx, g, budget, scores[i])
			if failed[i] = err != nil; failed[i] && (i == 0 || ctx.Err() != nil) {
				return nil, nil, err
			} else if failed[i] {
				fmt.Fprintf(os.Stderr, "compare: %s leaves the group %s: %v\n", c.name, g.name, err)
			}
		}
	}
	return scores, floors, nil
}

// measureFloor returns the µs of one cache line from core to core, or +Inf if two are not to be had.
func (f *field) measureFloor(ctx context.Context) float64 {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	text, _ := output(ctx, f.floor)
	floor, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil {
		return math.Inf(1)
	}
	return floor
}
