// Compare measures volley beside other MPIs, in one run on one Linux host. `make compare` runs it.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/volley/volley/internal/param"
)

const usage = `usage: make compare ARGS="[flags] [GROUP]..."

Measures volley beside MPI. Run it with nothing else running. It prints a Markdown table for each group. "Cost"
is volley's time over the best peer's, or the inverse for a rate, so below 1 volley wins. By default it runs every group:
  %v

  -mpi MPICC    compare with this compiler's MPI; repeatable (default mpicc)
  -rounds N     turns for each library, of which the second best is kept (default 9)
  -time TIME    the timed part of one case (default 80ms)
  -o DIR        also write DIR/GROUP/LIBRARY.json, for "volley bench plot"

Examples:
  make compare ARGS="-mpi mpicc.openmpi -mpi mpicc.mpich shm tcp"
  make compare ARGS="-o runs shm-sizes" && go run ./cmd/volley bench plot -o shm.svg runs/shm-sizes/*
`

// busyFloor is in µs. A cache line moves between any two idle cores in less time.
const busyFloor = 0.5

type options struct {
	compilers []string
	rounds    int
	budget    time.Duration
	dir       string
	groups    []group
}

func main() {
	o := parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := compare(ctx, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "compare:", err)
		os.Exit(1)
	}
}

// parse exits if the command line is wrong.
func parse() options {
	o := options{rounds: 9, budget: 80 * time.Millisecond}
	var names []string
	for _, g := range groups {
		names = append(names, g.name)
	}
	flag.Usage = func() { fmt.Fprintf(os.Stderr, usage, names) }
	flag.Func("mpi", "", func(text string) error {
		o.compilers = append(o.compilers, text)
		return nil
	})
	flag.Func("rounds", "", param.Into(&o.rounds, param.Int(1, 1000)))
	flag.Func("time", "", param.Into(&o.budget, param.Duration(time.Microsecond, time.Minute)))
	flag.StringVar(&o.dir, "o", "", "")
	flag.Parse()
	for _, name := range flag.Args() {
		i := slices.Index(names, name)
		if i < 0 {
			fmt.Fprintf(os.Stderr, "compare: %q is not a group. Flags come first, and then any of %v\n", name, names)
			os.Exit(2)
		}
		o.groups = append(o.groups, groups[i])
	}
	if o.groups == nil {
		o.groups = groups
	}
	if o.compilers == nil {
		o.compilers = []string{"mpicc"}
	}
	return o
}

func compare(ctx context.Context, o options) (err error) {
	var f suite
	f.dir, err = os.MkdirTemp("", "volley-compare-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(f.dir) }() // there is nothing to do about it
	if err := f.build(ctx, o.compilers); err != nil {
		return err
	}
	var floors []float64
	for _, g := range o.groups {
		started := time.Now()
		scores, seen, err := f.measure(ctx, g, o.rounds, o.budget)
		if err == nil {
			err = printTable(os.Stdout, g, scores)
		}
		if err == nil && o.dir != "" {
			err = saveRuns(filepath.Join(o.dir, g.name), g, scores, started)
		}
		if err != nil {
			return err
		}
		floors = append(floors, seen...)
	}
	slices.Sort(floors)
	fmt.Printf("One cache line, from core to core: %.3f to %.3f us\n", floors[0], floors[len(floors)-1])
	if floors[len(floors)/2] > busyFloor {
		fmt.Println("The machine was busy, so these figures mean little.")
	}
	return nil
}
