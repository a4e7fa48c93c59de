// Package bench holds the benchmarks of `volley bench`. They follow the method of the OSU Micro-Benchmarks,
// and reach the library through its public API only. The package is volley's own, and may change.
package bench

import (
	"context"
	"flag"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/volley/volley"
	"github.com/volley/volley/bench/report"
	"github.com/volley/volley/internal/param"
)

// A method is a way of measuring, with the options that its flags set.
type method interface {
	// declare adds the method's flags.
	declare(flags *flag.FlagSet)
	// validate checks the options against each other and the job's size. It allocates no buffers.
	validate(ranks int) error
	// run is called on every rank.
	run(ctx context.Context, j *job) error
}

type entry struct {
	name, summary string
	method        method
}

// catalogue returns every benchmark, with default options.
func catalogue() []entry {
	return []entry{
		{"latency", "one-way time of a ping-pong",
			&sweep{title: "Latency", traffic: pingPong, conditional: true}},
		{"bw", "bandwidth in one direction",
			&sweep{title: "Bandwidth", traffic: oneWay}},
		{"bibw", "bandwidth in both directions at once",
			&sweep{title: "Bi-Directional Bandwidth", traffic: bothWays}},
		{"mbw_mr", "total bandwidth and message rate of several pairs",
			&sweep{title: "Multiple Bandwidth / Message Rate", traffic: oneWay, manyPairs: true}},
		{"multi_lat", "latency while several pairs play ping-pong",
			&sweep{title: "Multi Latency", traffic: pingPong, manyPairs: true}},
		{"latency_mt", "latency with several goroutines in each rank",
			&sweep{title: "Multi-threaded Latency", traffic: pingPong, threaded: true}},
		{"put_latency", "time of a Put, until it is visible",
			&sweep{title: "One Sided Put Latency", traffic: oneSided(pingPong, writes, (*worker).put)}},
		{"get_latency", "time of a Get",
			&sweep{title: "One Sided Get Latency", traffic: oneSided(pingPong, reads, (*worker).get)}},
		{"put_bw", "bandwidth of Put",
			&sweep{title: "One Sided Put Bandwidth", traffic: oneSided(oneWay, writes, (*worker).put)}},
		{"get_bw", "bandwidth of Get",
			&sweep{title: "One Sided Get Bandwidth", traffic: oneSided(oneWay, reads, (*worker).get)}},
		{"fop_latency", "time of a FetchAdd",
			&sweep{title: "One Sided FetchAdd Latency", traffic: oneSided(pingPong, updates, (*worker).fetchAdd)}},
		{"cas_latency", "time of a CompareSwap",
			&sweep{title: "One Sided CompareSwap Latency", traffic: oneSided(pingPong, updates, (*worker).compareSwap)}},
		{"barrier", "latency of Barrier", &collective{operation: barrier}},
		{"bcast", "latency of Bcast", &collective{operation: bcast}},
		{"reduce", "latency of Reduce", &collective{operation: reduce}},
		{"allreduce", "latency of Allreduce", &collective{operation: allreduce}},
		{"gather", "latency of Gather", &collective{operation: gather}},
		{"scatter", "latency of Scatter", &collective{operation: scatter}},
		{"allgather", "latency of Allgather", &collective{operation: allgather}},
		{"alltoall", "latency of Alltoall", &collective{operation: alltoall}},
		{"reduce_scatter", "latency of ReduceScatter", &collective{operation: reduceScatter}},
		{"ibarrier", "overlap of Ibarrier with computing", newOverlap(barrier, ibarrier)},
		{"ibcast", "overlap of Ibcast with computing", newOverlap(bcast, ibcast)},
		{"ireduce", "overlap of Ireduce with computing", newOverlap(reduce, ireduce)},
		{"iallreduce", "overlap of Iallreduce with computing", newOverlap(allreduce, iallreduce)},
		{"iallgather", "overlap of Iallgather with computing", newOverlap(allgather, iallgather)},
		{"ialltoall", "overlap of Ialltoall with computing", newOverlap(alltoall, ialltoall)},
		{"ireduce_scatter", "overlap of IreduceScatter with computing", newOverlap(reduceScatter, ireduceScatter)},
		{"call", "latency and rate of calls to a service", &calls{}},
		{"topic", "throughput or latency from a publisher to its subscribers", &topics{}},
		{"spawn", "time from Spawn to the child's first message", &spawning{}},
		{"init", "time that Init takes", startup{}},
		{"recovery", "time to notice a killed rank, and to recover", recovery{}},
	}
}

// List returns one line for each benchmark: its name, and what it measures.
func List() string {
	var text strings.Builder
	for _, e := range catalogue() {
		fmt.Fprintf(&text, "  %-17s%s\n", e.name, e.summary)
	}
	return text.String()
}

// A Benchmark is one benchmark and its options.
type Benchmark struct {
	name   string
	method method
	format report.Format
}

// New returns the named benchmark, and adds the flags that set its options to flags. The name may be OSU's,
// such as osu_bw.
func New(name string, flags *flag.FlagSet) (*Benchmark, error) {
	entries := catalogue()
	i := slices.IndexFunc(entries, func(e entry) bool { return e.name == strings.TrimPrefix(name, "osu_") })
	if i < 0 {
		return nil, fmt.Errorf("no benchmark is named %.80q", name)
	}
	b := &Benchmark{name: entries[i].name, method: entries[i].method, format: report.Table}
	b.method.declare(flags)
	define(flags, "format", &b.format, param.Choice(report.Table, report.CSV, report.JSON),
		"write the results as `table|csv|json` (default table)")
	return b, nil
}

// Defaults returns the default number of ranks, and whether the benchmark kills one and so needs the parameter ft.
func (b *Benchmark) Defaults() (ranks int, ft bool) {
	if b.method == (recovery{}) {
		return recoveryRanks, true
	}
	if s, ok := b.method.(*sweep); ok {
		return 2 + s.idle, false
	}
	if b.OneEnd() {
		return 1, false
	}
	return 2, false
}

// OneEnd reports whether the benchmark's other end is a separate command. One process is then enough.
func (b *Benchmark) OneEnd() bool {
	m, ok := b.method.(interface{ address() string })
	return ok && m.address() != ""
}

// Validate reports why the benchmark cannot run with its options on that many ranks.
func (b *Benchmark) Validate(ranks int) error {
	if err := b.method.validate(ranks); err != nil {
		return fmt.Errorf("%s %w", b.name, err)
	}
	return nil
}

// Run runs one rank: it joins the job with params, measures, and closes. Rank 0 writes the results to out. Unless ranks
// is 0, the job must have that many.
//
// After an error the rank is still in the job. The program should print the error and exit, which shows the cause
// before any peer fails. With the parameter ft the job would survive that exit, so an error aborts it.
func (b *Benchmark) Run(ctx context.Context, ranks int, params map[string]string, out io.Writer) error {
	var options []volley.Option
	for name, value := range params {
		options = append(options, volley.WithParam(name, value))
	}
	started := time.Now()
	process, err := volley.Init(ctx, options...)
	if err != nil {
		return err
	}
	j := &job{
		Benchmark: b, process: process, world: process.World(), params: params, out: out,
		started: started, clock: func() time.Duration { return time.Since(started) }, gc: runtime.GC,
	}
	j.initTime = j.clock()

	err = b.Validate(j.world.Size())
	ft, _ := param.Bool(strings.ToLower(params["ft"])) // unset is off
	if _, needsFT := b.Defaults(); needsFT && !ft {
		err = fmt.Errorf("%s kills a rank, so it needs the parameter ft, which `volley run --ft` sets", b.name)
	}
	if ranks != 0 && ranks != j.world.Size() {
		err = fmt.Errorf("-n is %d, but the launcher started %d", ranks, j.world.Size())
	}
	if err == nil {
		err = b.method.run(ctx, j)
	} else if j.world.Rank() != 0 {
		err = nil // every rank has the same error, and only rank 0 reports it
	}
	if err != nil && ft {
		process.Abort(1, err.Error())
	}
	if err != nil {
		return err
	}
	return process.Close()
}
