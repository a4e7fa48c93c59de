package report

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// A Format is a way to write a run.
type Format string

// The formats.
const (
	Table Format = "table"
	CSV   Format = "csv"
	JSON  Format = "json"
)

// A Writer writes a run: a table or CSV row by row, and JSON as one document at the end.
type Writer struct {
	out    io.Writer
	format Format
	run    Run
}

// NewWriter starts to write run, which has no rows yet.
func NewWriter(out io.Writer, format Format, run Run) *Writer {
	run.Version = version
	return &Writer{out, format, run}
}

// Transports returns the run's.
func (w *Writer) Transports() []string { return w.run.Transports }

// Add records a row. The first brings the headings with it.
func (w *Writer) Add(row Row) error {
	first := len(w.run.Rows) == 0
	w.run.Rows = append(w.run.Rows, row)
	switch w.format {
	case Table:
		_, err := io.WriteString(w.out, w.run.tableLines(row, first))
		return err
	case CSV:
		return csv.NewWriter(w.out).WriteAll(w.run.csvRecords(row, first))
	}
	return nil
}

// Finish writes whatever had to wait for the last row.
func (w *Writer) Finish() error {
	if w.format != JSON {
		return nil
	}
	encoder := json.NewEncoder(w.out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(w.run)
}

// tableLines has OSU's widths and precision, so that scripts written for its output read ours.
func (r *Run) tableLines(row Row, first bool) string {
	var headings, cells string
	if row.Size != nil {
		headings, cells = fmt.Sprintf("%-10s", "# Size"), fmt.Sprintf("%-10d", *row.Size)
	}
	if r.Inline {
		cells = fmt.Sprintf("nprocs: %d", r.Ranks)
	}
	for _, c := range r.Columns {
		if r.Inline {
			cells += fmt.Sprintf(", %s: %.2f %s", c.Name, row.Values[c.Name], c.Unit)
			continue
		}
		if headings == "" {
			headings = "# " + c.Heading
			cells = fmt.Sprintf("%*.2f", len(headings), row.Values[c.Name])
		} else {
			headings += fmt.Sprintf(" %*s", r.width(c.Heading), c.Heading)
			cells += fmt.Sprintf(" %*.*f", r.width(c.Heading), c.decimals(2), row.Values[c.Name])
		}
		if c.Name == r.IterationsAfter {
			headings += fmt.Sprintf(" %11s", "Iterations")
			cells += fmt.Sprintf(" %11d", row.Iterations)
		}
	}
	if row.Check != "" {
		headings += fmt.Sprintf(" %*s", r.width("Validation"), "Validation")
		cells += fmt.Sprintf(" %*s", r.width("Validation"), row.Check)
	}

	var text strings.Builder
	if first {
		fmt.Fprintf(&text, "# Volley %s Test\n", r.Title)
		if len(r.Transports) > 0 {
			fmt.Fprintf(&text, "# Transports: %s\n", strings.Join(r.Transports, ", "))
		}
		for _, note := range r.Notes {
			fmt.Fprintf(&text, "# %s\n", note)
		}
		if headings != "" {
			fmt.Fprintln(&text, headings)
		}
	}
	fmt.Fprintln(&text, cells)
	for _, warning := range row.Warnings {
		fmt.Fprintf(&text, "# Warning: %s\n", warning)
	}
	return text.String()
}

// width returns that of a table's column.
func (l *Layout) width(heading string) int {
	if l.Narrow {
		return max(len(heading)+1, 11)
	}
	return 19
}

func (c Column) decimals(usual int) int {
	if c.Whole {
		return 0
	}
	return usual
}

func (r *Run) csvRecords(row Row, first bool) [][]string {
	var headings, cells []string
	add := func(heading, cell string) { headings, cells = append(headings, heading), append(cells, cell) }
	if row.Size != nil {
		add("size", strconv.Itoa(*row.Size))
	}
	for _, c := range r.Columns {
		add(c.Name+" ("+c.Unit+")", strconv.FormatFloat(row.Values[c.Name], 'f', c.decimals(4), 64))
		if c.Name == r.IterationsAfter {
			add("iterations", strconv.Itoa(row.Iterations))
		}
	}
	if row.Check != "" {
		add("check", string(row.Check))
	}
	if first {
		return [][]string{headings, cells}
	}
	return [][]string{cells}
}
