package bench

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"strings"

	"github.com/volley/volley/internal/param"
)

// The limits, which docs/benchmarks.md states.
const (
	maxSize       = 1 << 30
	maxBuffers    = 2 << 30 // bytes in one rank
	maxIterations = 1_000_000_000
	maxSamples    = 10_000_000 // times that one rank keeps for percentiles
	maxWindow     = 1 << 16
	maxGoroutines = 1024
	maxIdle       = 1000
)

func limitBuffers(need int, remedy string) error {
	if need > maxBuffers {
		return fmt.Errorf("would need %d MiB of buffers in one rank, and the limit is %d MiB: %s",
			(need-1)>>20+1, maxBuffers>>20, remedy)
	}
	return nil
}

func limitSamples(need int) error {
	if need > maxSamples {
		return fmt.Errorf("would keep %d times for -z, and the limit is %d: lower -i", need, maxSamples)
	}
	return nil
}

const (
	checkUsage = "check the data of every message, outside the timed part"
	allocUsage = "take the buffers from Process.Alloc"
)

// define adds a flag that parse turns into *target. The flag's String is the text that it was
// given, so a command can pass its flags on to the ranks that it starts.
func define[T any](flags *flag.FlagSet, name string, target *T, parse func(string) (T, error), usage string) {
	flags.Var(&option[T]{target: target, parse: parse}, name, usage)
}

type option[T any] struct {
	target *T
	parse  func(string) (T, error)
	text   string
}

func (o *option[T]) String() string { return o.text }

func (o *option[T]) Set(text string) (err error) {
	o.text = text
	*o.target, err = o.parse(text)
	return err
}

// A sizeRange is the message sizes to measure, in bytes.
type sizeRange struct{ least, most int }

var defaultSizes = sizeRange{1, 4 << 20}

func (r *sizeRange) declare(flags *flag.FlagSet, defaults sizeRange) {
	*r = defaults
	most := fmt.Sprintf("%dM", r.most>>20)
	if r.most < 1<<20 {
		most = fmt.Sprintf("%dk", r.most>>10)
	}
	define(flags, "m", r, defaults.with, fmt.Sprintf(
		"measure message sizes `[MIN:]MAX`, in bytes or with a unit such as 64k (default %d:%s)", r.least, most))
}

// with returns r with the ends that text gives, as MAX, MIN:MAX, MIN: or :MAX.
func (r sizeRange) with(text string) (_ sizeRange, err error) {
	least, most, both := strings.Cut(text, ":")
	if !both {
		least, most = "", text
	}
	size := param.Size(0, maxSize)
	if most != "" || least == "" {
		r.most, err = size(most)
	}
	if least != "" && err == nil {
		r.least, err = size(least)
	}
	if err == nil && r.least > r.most {
		err = fmt.Errorf("the smallest size, %d, is above the largest, %d", r.least, r.most)
	}
	return r, err
}

// all returns the smallest size, and doubles it for as long as it stays in range.
func (r sizeRange) all() (sizes []int) {
	for size := r.least; size <= r.most; size = max(2*size, 1) {
		sizes = append(sizes, size)
	}
	return sizes
}

// largest returns the last size that all returns. The range must not be empty.
func (r sizeRange) largest() int { return slices.Max(r.all()) }

// threadCounts says how many goroutines each rank of a pair uses.
type threadCounts struct{ senders, receivers int }

// parseThreadCounts parses RECEIVERS or SENDERS:RECEIVERS.
func parseThreadCounts(text string) (threadCounts, error) {
	senders, receivers, both := strings.Cut(text, ":")
	if !both {
		senders, receivers = "1", text
	}
	count := param.Int(1, maxGoroutines)
	s, sendersErr := count(senders)
	r, receiversErr := count(receivers)
	return threadCounts{s, r}, cmp.Or(sendersErr, receiversErr)
}

// rounds is how many iterations one size gets: first untimed ones, then timed ones.
type rounds struct{ warmup, timed int }

// unset marks a field of rounds that no flag has set.
const unset = -1

// declare adds -i and -x. The defaults for small and large sizes are for their usage lines.
func (r *rounds) declare(flags *flag.FlagSet, small, large rounds) {
	*r = rounds{unset, unset}
	usage := func(verb string, many, few int) string {
		if many == few {
			return fmt.Sprintf("%s `N` iterations (default %d)", verb, many)
		}
		return fmt.Sprintf("%s `N` iterations of each size (default %d, or %d above 8k)", verb, many, few)
	}
	define(flags, "i", &r.timed, param.Int(1, maxIterations), usage("time", small.timed, large.timed))
	define(flags, "x", &r.warmup, param.Int(0, maxIterations), usage("warm up with", small.warmup, large.warmup))
}

// at fills in the unset fields from the defaults that suit size.
func (r rounds) at(size int, small, large rounds) rounds {
	defaults := small
	if size > largeSize {
		defaults = large
	}
	if r.warmup == unset {
		r.warmup = defaults.warmup
	}
	if r.timed == unset {
		r.timed = defaults.timed
	}
	return r
}
