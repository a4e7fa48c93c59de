package bench

import (
	"errors"
	"flag"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/volley/volley/bench/report"
)

// A percentile is in thousandths.
type percentile int

func (p percentile) String() string { return strconv.FormatFloat(float64(p)/10, 'f', -1, 64) }

// of returns the percentile of sorted times, by nearest rank.
func (p percentile) of(sorted []time.Duration) time.Duration {
	return sorted[(len(sorted)*int(p)+999)/1000-1]
}

// A tail is the percentiles that -z asks for. It is nil without that flag.
type tail []percentile

const maxPercentiles = 16

var errPercentiles = errors.New("want up to 16 different percentiles from 0.1 to 100, such as 50,90,99.9")

func (t *tail) declare(flags *flag.FlagSet) {
	flags.Var(t, "z", "time each iteration, and add the percentiles p50, p99 and p99.9, or those of a list such as -z50,90")
}

// IsBoolFlag makes the list optional. The package flag then calls Set with "true".
func (*tail) IsBoolFlag() bool { return true }

func (t *tail) Set(list string) error {
	switch *t = nil; list {
	case "false":
		return nil
	case "true":
		list = "50,99,99.9"
	}
	for word := range strings.SplitSeq(list, ",") {
		percent, err := strconv.ParseFloat(word, 64)
		p := percentile(math.Round(percent * 10))
		if err != nil || p < 1 || p > 1000 || float64(p)/10 != percent || slices.Contains(*t, p) || len(*t) == maxPercentiles {
			return errPercentiles
		}
		*t = append(*t, p)
	}
	return nil
}

// String returns what Set takes.
func (t *tail) String() string {
	if *t == nil {
		return "false"
	}
	var words []string
	for _, p := range *t {
		words = append(words, p.String())
	}
	return strings.Join(words, ",")
}

func (t *tail) columns(unit, heading string) (columns []report.Column) {
	for _, p := range *t {
		columns = append(columns, report.Column{Name: "p" + p.String(), Unit: unit, Heading: "P" + p.String() + " " + heading})
	}
	return columns
}

// addTo sorts samples, and adds the figure of each percentile to row.
func (t *tail) addTo(row report.Row, prefix string, samples []time.Duration, figure func(seconds float64) float64) {
	slices.Sort(samples)
	for _, p := range *t {
		row.Values[prefix+"p"+p.String()] = figure(p.of(samples).Seconds())
	}
}
