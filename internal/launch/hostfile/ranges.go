package hostfile

import (
	"fmt"
	"strconv"
	"strings"
)

// A span is the numbers from first to last, padded with zeros to a width.
type span struct{ first, last, width int }

// expand returns the names of a pattern in Slurm's hostlist syntax, such as r[1-2]n[01-04,09]. The last brackets vary
// fastest. A pattern of more than most names is refused before any is made.
func expand(pattern string, most int) ([]string, error) {
	var (
		texts    []string // before each pair of brackets
		brackets [][]span
	)
	count, length, rest := 1, 0, pattern
	for strings.Contains(rest, "[") {
		text, after, _ := strings.Cut(rest, "[")
		inside, after, closed := strings.Cut(after, "]")
		spans, size := parseSpans(inside)
		if !closed || spans == nil {
			return nil, fmt.Errorf("%.80q is not a range of hosts, such as n[01-04,09]", pattern)
		}
		if size > most/count {
			return nil, fmt.Errorf("%.80q goes past the limit of %d hosts", pattern, MaxHosts)
		}
		texts, brackets, count, rest = append(texts, text), append(brackets, spans), count*size, after
		length += len(text) + spans[0].width
		if length > maxName {
			break
		}
	}
	if length+len(rest) > maxName {
		return nil, fmt.Errorf("the names of %.80q are too long", pattern)
	}
	names := []string{""}
	for i, spans := range brackets {
		var longer []string
		for _, name := range names {
			for _, s := range spans {
				for n := s.first; n <= s.last; n++ {
					longer = append(longer, fmt.Sprintf("%s%s%0*d", name, texts[i], s.width, n))
				}
			}
		}
		names = longer
	}
	for i := range names {
		names[i] += rest
		if err := checkName(names[i]); err != nil {
			return nil, err
		}
	}
	return names, nil
}

// parseSpans reads what is inside brackets, and counts its numbers as far as the limit on hosts. It returns nil for a
// mistake.
func parseSpans(text string) (spans []span, size int) {
	const maxDigits = 18
	for word := range strings.SplitSeq(text, ",") {
		from, to, ranged := strings.Cut(word, "-")
		if !ranged {
			to = from
		}
		if !isNumber(from) || !isNumber(to) || max(len(from), len(to)) > maxDigits {
			return nil, 0
		}
		first, _ := strconv.Atoi(from) // it is a number that fits
		last, _ := strconv.Atoi(to)
		if last < first {
			return nil, 0
		}
		spans, size = append(spans, span{first, last, len(from)}), size+last-first+1
		if size > MaxHosts {
			break
		}
	}
	return spans, size
}
