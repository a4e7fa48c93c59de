package bench

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
)

// An osuOption is an option of the OSU Micro-Benchmarks. Without advice it is volley's flag of the same letter.
type osuOption struct {
	letter, long string
	advice       string // why volley has no such flag, or what to use
	only         string // a value that is taken all the same, since it asks for what volley does
}

const hostOnly = "volley's buffers are in the host's memory"

func (b *Benchmark) osuOptions() []osuOption {
	var sums bool
	testCalls := osuOption{letter: "t", long: "num-test-calls"}
	switch m := b.method.(type) {
	case *collective:
		sums = m.sums
	case *overlap:
		sums = m.sums
		testCalls.advice, testCalls.only = "volley's operations advance without calls of Test", "0"
	}
	datatype := "mpi_char"
	if sums {
		datatype = "mpi_int"
	}
	return []osuOption{
		{letter: "m", long: "message-size"},
		{letter: "i", long: "iterations"},
		{letter: "x", long: "warmup"},
		{letter: "W", long: "window-size"},
		testCalls,
		{letter: "M", long: "mem-limit"},
		{letter: "f", long: "full"},
		{letter: "c", long: "validation"},
		{letter: "z", long: "tail-lat"},
		{"b", "buffer-num", "a window's messages share their buffers, except with -c", "single"},
		{"T", "type", "the element type cannot be chosen", datatype},
		{"k", "root-rank", "the root is rank 0", "fixed:0"},
		{"R", "print-rate", "mbw_mr always prints its rate", "1"},
		{"u", "validation-warmup", "-c adds no untimed transfers", "0"},
		{"s", "sync-option", "each access completes by itself", "flush"},
		{"w", "win-options", "a window allocates its own memory", "allocate"},
		{"p", "num-pairs", "every rank is in a pair, so start twice that many", ""},
		{"V", "vary-window", "run it once for each -W", ""},
		{"G", "graph", "use `volley bench plot`", ""},
		{"P", "papi", "use `perf stat` or `volley trace`", ""},
		{"v", "version", "use `volley version`", ""},
		{"D", "ddt", "volley has no derived datatypes", ""},
		{"I", "session", "volley has one way to start", ""},
		{"l", "in-place", "the collectives are timed with separate buffers", ""},
		{"d", "accelerator", hostOnly, ""},
		{"a", "array-size", hostOnly, ""},
		{"r", "cuda-target", hostOnly, ""},
	}
}

// Parse reads a command line into flags, which New has filled. Besides Go's spellings it takes OSU's, which are
// getopt_long's: long names and their beginnings, -m8:8, -fz, and H H for the places of the buffers.
func (b *Benchmark) Parse(flags *flag.FlagSet, args []string) error {
	r := respeller{flags: flags, options: b.osuOptions(), rest: args}
	var operands []string
	for len(r.rest) > 0 {
		switch arg := r.next(); {
		case arg == "--":
			operands, r.rest = append(operands, r.rest...), nil
		case len(arg) < 2 || arg[0] != '-':
			operands = append(operands, arg)
		default:
			if err := r.respell(arg); err != nil {
				return err
			}
		}
	}
	if err := flags.Parse(r.done); err != nil {
		return err
	}
	return checkPlaces(operands)
}

// checkPlaces checks the operands with which OSU says where the sender's and the receiver's buffers are.
func checkPlaces(operands []string) error {
	switch {
	case operands == nil || slices.Equal(operands, []string{"H", "H"}):
		return nil
	case len(operands) == 2 && slices.Contains([]string{"H", "D", "M", "MD", "MH"}, operands[0]):
		return errors.New(hostOnly + ": give H H, or nothing")
	}
	return fmt.Errorf("unexpected argument %.80q", operands[0])
}

// A respeller turns arguments into those that the package flag takes. What it does not know it leaves for that to refuse.
type respeller struct {
	flags      *flag.FlagSet
	options    []osuOption
	rest, done []string
}

func (r *respeller) next() (arg string) {
	arg, r.rest = r.rest[0], r.rest[1:]
	return arg
}

func (r *respeller) respell(arg string) error {
	text, isLong := strings.CutPrefix(arg[1:], "-")
	name, _, _ := strings.Cut(text, "=")
	value := text[len(name):]
	if r.flags.Lookup(name) != nil {
		r.add(name, value)
		return nil
	}
	if o, found := r.find(name, isLong && len(name) > 1); found {
		return r.addOption(o, value)
	}
	if isLong || name == "help" {
		r.done = append(r.done, arg)
		return nil
	}
	return r.splitLetters(arg)
}

// find returns the option with a name or, if that may be short, the only one whose long name begins with it.
func (r *respeller) find(name string, mayBeShort bool) (o osuOption, found bool) {
	var begun []osuOption
	for _, o := range r.options {
		if name == o.letter || name == o.long {
			return o, true
		}
		if mayBeShort && strings.HasPrefix(o.long, name) {
			begun = append(begun, o)
		}
	}
	if len(begun) != 1 {
		return o, false
	}
	return begun[0], true
}

// splitLetters reads letters that share a dash. The last may have its value attached. Those of volley's own flags are
// numbers, which tells -i5 from a mistaken -idle.
func (r *respeller) splitLetters(arg string) error {
	for letters := arg[1:]; letters != ""; letters = letters[1:] {
		letter, value := letters[:1], letters[1:]
		o, _ := r.find(letter, false)
		switch {
		case value == "" && o.advice != "":
			return r.addOption(o, "")
		case o.only != "" && strings.EqualFold(value, o.only):
			return nil
		case r.flags.Lookup(letter) == nil:
		case strings.IndexAny(value, "0123456789:") == 0:
			r.add(letter, "="+value)
			return nil
		case value == "" || r.isSwitch(letter):
			r.add(letter, "")
			continue
		}
		if o.advice != "" && len(letters) == len(arg)-1 {
			return fmt.Errorf("there is no flag %.80q; as for %w", arg, o.refusal())
		}
		r.done = append(r.done, arg)
		break
	}
	return nil
}

// A boolFlag is a flag.Value that may take no word after it, as package flag defines.
type boolFlag interface{ IsBoolFlag() bool }

func (r *respeller) isSwitch(name string) bool {
	value, ok := r.flags.Lookup(name).Value.(boolFlag)
	return ok && value.IsBoolFlag()
}

// add adds one of volley's flags. The value has its equals sign. If it is empty, it may be the next argument.
func (r *respeller) add(name, value string) {
	if value == "" && r.flags.Lookup(name) != nil && !r.isSwitch(name) && len(r.rest) > 0 {
		value = "=" + r.next()
	}
	r.done = append(r.done, "-"+name+value)
}

func (r *respeller) addOption(o osuOption, value string) error {
	if o.advice == "" {
		r.add(o.letter, value)
		return nil
	}
	if value == "" && len(r.rest) > 0 {
		value = "=" + r.next()
	}
	if o.only == "" || !strings.EqualFold(value, "="+o.only) {
		return o.refusal()
	}
	return nil
}

func (o osuOption) refusal() error {
	if o.only != "" {
		return fmt.Errorf("OSU's -%s (--%s) can only be %s: %s", o.letter, o.long, o.only, o.advice)
	}
	return fmt.Errorf("OSU's -%s (--%s) is not offered: %s", o.letter, o.long, o.advice)
}
