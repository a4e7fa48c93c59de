package stuck

import (
	"fmt"
	"slices"
)

const linesPerList = 6

// A list counts how often each of the first few distinct values was added, and how many other values were.
type list[T comparable] struct {
	values []T
	counts [linesPerList]int
	others int
}

func (l *list[T]) add(value T) {
	switch i := slices.Index(l.values, value); {
	case i >= 0:
		l.counts[i]++
	case len(l.values) < linesPerList:
		l.counts[len(l.values)], l.values = 1, append(l.values, value)
	default:
		l.others++
	}
}

func (l *list[T]) lines(describe func(T) string, plural string) (lines []string) {
	for i, value := range l.values {
		line := describe(value)
		if l.counts[i] > 1 {
			line += fmt.Sprintf(" (%d times)", l.counts[i])
		}
		lines = append(lines, line)
	}
	if l.others > 0 {
		lines = append(lines, fmt.Sprintf("more %s: %d", plural, l.others))
	}
	return lines
}
