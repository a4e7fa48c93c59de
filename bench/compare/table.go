package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// printTable prints each library's kept figures and volley's cost, in Markdown.
func printTable(out io.Writer, g group, scores []score) error {
	binding := "unbound"
	if g.bindTo == "core" {
		binding = "bound"
	}
	headings := []string{fmt.Sprintf("%s: %d ranks, %s, %s", g.name, g.ranks, g.transport, binding)}
	for _, s := range scores {
		headings = append(headings, s.name)
	}
	rows := [][]string{append(headings, "Cost")}
	for _, c := range g.cases {
		row := []string{c.label()}
		for _, s := range scores {
			row = append(row, figureText(s.kept(c)))
		}
		rows = append(rows, append(row, costText(c, scores)))
	}
	_, err := fmt.Fprintln(out, markdown(rows))
	return err
}

// figureText keeps three digits, or all of those before the point.
func figureText(figure float64, found bool) string {
	switch {
	case !found:
		return ""
	case figure >= 100:
		return fmt.Sprintf("%.0f", figure)
	}
	return strconv.FormatFloat(figure, 'g', 3, 64)
}

// costText returns volley's time over the best peer's, or the inverse for a rate. It is empty if either is missing,
// and for an overlap, which is a share of each library's own time.
func costText(c testCase, scores []score) string {
	ours, measured := scores[0].kept(c)
	var costs []float64
	for _, s := range scores[1:] {
		theirs, found := s.kept(c)
		if found && c.moreIsBetter() {
			costs = append(costs, theirs/ours)
		} else if found {
			costs = append(costs, ours/theirs)
		}
	}
	if !measured || costs == nil || c.column() == overlap {
		return ""
	}
	cost := slices.Max(costs)
	if math.Round(cost*100) == 0 {
		return fmt.Sprintf("%.4f", cost)
	}
	return fmt.Sprintf("%.2f", cost)
}

// markdown returns a table whose headings are the first row. Its columns line up, so that it also reads as plain text.
func markdown(rows [][]string) string {
	lines := make([]string, len(rows))
	var rule strings.Builder
	for column := range rows[0] {
		width := 0
		for _, row := range rows {
			width = max(width, utf8.RuneCountInString(row[column]))
		}
		for i, row := range rows {
			lines[i] += fmt.Sprintf("| %-*s ", width, row[column])
		}
		rule.WriteString("|" + strings.Repeat("-", width+2))
	}
	return strings.Join(slices.Insert(lines, 1, rule.String()), "|\n") + "|\n"
}
