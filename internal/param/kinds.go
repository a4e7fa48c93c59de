package param

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Int parses a whole number from least to most.
func Int(least, most int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < least || n > most {
			return 0, fmt.Errorf("want a whole number from %d to %d", least, most)
		}
		return n, nil
	}
}

// Size parses a number of bytes from least to most, such as 4096, 64k or 1MiB. Units are binary.
func Size(least, most int) func(string) (int, error) {
	return func(text string) (int, error) {
		unit := strings.TrimLeft(text, "0123456789")
		n, err := strconv.Atoi(strings.TrimSuffix(text, unit))
		shift, known := unitShifts[strings.ToLower(strings.TrimSpace(unit))]
		if err != nil || !known || n > math.MaxInt>>shift || n<<shift < least || n<<shift > most {
			return 0, fmt.Errorf("want a size from %d to %d bytes, with an optional unit KiB, MiB or GiB", least, most)
		}
		return n << shift, nil
	}
}

var unitShifts = map[string]int{
	"": 0, "b": 0,
	"k": 10, "kb": 10, "kib": 10,
	"m": 20, "mb": 20, "mib": 20,
	"g": 30, "gb": 30, "gib": 30,
}

// Duration parses a time from least to most, such as 500ms.
func Duration(least, most time.Duration) func(string) (time.Duration, error) {
	return func(text string) (time.Duration, error) {
		d, err := time.ParseDuration(strings.ToLower(text))
		if err != nil || d < least || d > most {
			return 0, fmt.Errorf("want a time with its unit, from %v to %v", least, most)
		}
		return d, nil
	}
}

// Bool parses on or off, and their usual synonyms.
func Bool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "on", "true", "yes", "1":
		return true, nil
	case "off", "false", "no", "0":
		return false, nil
	}
	return false, errors.New("want on or off")
}

// Choice parses one of a few lower-case words.
func Choice[T ~string](words ...T) func(string) (T, error) {
	return func(text string) (T, error) {
		if word := T(strings.ToLower(text)); slices.Contains(words, word) {
			return word, nil
		}
		return "", fmt.Errorf("want one of %v", words)
	}
}

// Into turns a parser into a function for [flag.Func], which stores the value in *to.
func Into[T any](to *T, parse func(string) (T, error)) func(string) error {
	return func(text string) (err error) {
		*to, err = parse(text)
		return err
	}
}

// A Filter picks among named things. The zero Filter allows them all.
type Filter struct {
	Names   []string
	Exclude bool
}

// ParseFilter parses "a,b" as only those, "^a,b" as all but those, and "" as all.
func ParseFilter(text string) (Filter, error) {
	if text == "" {
		return Filter{}, nil
	}
	var f Filter
	text, f.Exclude = strings.CutPrefix(text, "^")
	for name := range strings.SplitSeq(text, ",") {
		name = strings.TrimSpace(name)
		if name == "" || strings.Contains(name, "^") {
			return Filter{}, errors.New("want names separated by commas, with one ^ before the first to exclude them all")
		}
		f.Names = append(f.Names, name)
	}
	return f, nil
}

// Lists reports whether the filter mentions name, in any letter case.
func (f Filter) Lists(name string) bool {
	return slices.ContainsFunc(f.Names, func(listed string) bool { return strings.EqualFold(listed, name) })
}

// Allows reports whether name passes the filter.
func (f Filter) Allows(name string) bool { return f.Names == nil || f.Lists(name) != f.Exclude }
