package hostfile

import (
	"iter"
	"strings"
)

// comments removes the comments from a file's lines, which it is given in order.
type comments struct {
	open bool // a /* has not ended
}

func (c *comments) strip(line string) string {
	var kept strings.Builder
	for line != "" {
		switch {
		case c.open:
			_, rest, ended := strings.Cut(line, "*/")
			line, c.open = rest, !ended
		case line[0] == '#' || strings.HasPrefix(line, "//"):
			line = ""
		case strings.HasPrefix(line, "/*"):
			kept.WriteByte(' ')
			line, c.open = line[2:], true
		default:
			kept.WriteByte(line[0])
			line = line[1:]
		}
	}
	return kept.String()
}

// closeUp removes the spaces on both sides of each sign.
func closeUp(line, sign string) string {
	parts := strings.Split(line, sign)
	for i, part := range parts {
		parts[i] = strings.TrimSpace(part)
	}
	return strings.Join(parts, sign)
}

// splitList splits at the commas that are outside brackets.
func splitList(list string) iter.Seq[string] {
	return func(yield func(string) bool) {
		start, inside := 0, false
		for i, r := range list {
			switch {
			case r == '[' || r == ']':
				inside = r == '['
			case r == ',' && !inside:
				if !yield(list[start:i]) {
					return
				}
				start = i + 1
			}
		}
		yield(list[start:])
	}
}
