package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A heading describes one column of a table.
type heading struct {
	Column
	role string // "size", "iterations" or "validation"; empty for a column of figures
}

// A tableReader finds tables in a job's log. It skips other lines, such as a launcher's messages.
type tableReader struct {
	runs     []Run
	title    string
	byVolley bool // the title is not OSU's
	headings []heading
	open     bool // the last run takes the next row
}

func readTables(data []byte) (runs []Run, line int, err error) {
	var t tableReader
	for text := range strings.Lines(string(data)) {
		line++
		uncommented, _, _ := strings.Cut(text, "#")
		if comment, ok := strings.CutPrefix(strings.TrimSpace(text), "#"); ok {
			err = t.comment(strings.Fields(comment))
		} else if cells := strings.Fields(uncommented); t.isRow(cells) {
			err = t.row(cells)
		}
		if err != nil {
			return nil, line, err
		}
	}
	return t.runs, 0, nil
}

func (t *tableReader) comment(words []string) error {
	if len(words) == 0 {
		return nil
	}
	end := slices.IndexFunc(words, func(word string) bool { return strings.EqualFold(word, "test") })
	first := strings.ToLower(words[0])
	if end > 0 && (first == "osu" || first == "volley") {
		t.title, t.headings = strings.TrimLeft(strings.TrimPrefix(strings.Join(words[1:end], " "), "MPI"), " _-"), nil
		t.byVolley = first == "volley"
		return nil
	}
	headings := t.parseHeadings(words)
	if first != "size" && first != "avg" && !strings.HasPrefix(first, "overall") ||
		!slices.ContainsFunc(headings, func(h heading) bool { return h.role == "" }) {
		return nil
	}
	if len(headings) > maxColumns {
		return fmt.Errorf("the table has over %d columns", maxColumns)
	}
	t.headings, t.open = headings, false
	return nil
}

// parseHeadings returns nil unless the words are all headings. Most end with a unit in brackets.
func (t *tableReader) parseHeadings(words []string) (headings []heading) {
	start := 0
	for i, word := range words {
		var h heading
		word = strings.ToLower(word)
		switch word {
		case "size", "iterations", "validation":
			h.role = word
		case "mb/s":
			h.Column = Column{Name: "bandwidth", Unit: "MB/s"}
		case "messages/s":
			h.Column = Column{Name: "rate", Unit: word}
		default:
			if !strings.HasSuffix(word, ")") {
				continue
			}
			name, unit, _ := strings.Cut(strings.ToLower(strings.Join(words[start:i+1], " ")), "(")
			h.Column = Column{Name: t.columnName(name), Unit: strings.Replace(strings.TrimSuffix(unit, ")"), "mb/s", "MB/s", 1)}
		}
		headings, start = append(headings, h), i+1
	}
	if start < len(words) {
		return nil
	}
	return headings
}

// columnName turns a heading into the name that volley's JSON has for it: "avg latency" into
// latency, "max latency" into max, and "p99 tail lat" into p99.
//
// Volley's percentiles are of times. OSU's "tail bw" are of bandwidths, so its p99 is volley's p1. Volley once had that
// heading too.
func (t *tableReader) columnName(text string) string {
	var percent int
	if _, err := fmt.Sscanf(text, "p%d tail bw", &percent); err == nil && !t.byVolley {
		return fmt.Sprint("p", 100-percent)
	}
	words := slices.DeleteFunc(strings.Fields(strings.TrimPrefix(text, "bi-")), func(word string) bool {
		return slices.Contains([]string{"avg", "latency", "tail", "slow", "lat", "bw"}, word)
	})
	return cmp.Or(strings.TrimSuffix(strings.Join(words, "_"), "."), "latency")
}

// isRow reports whether a line looks like a row. It is lenient, so that a damaged row is an error and is not skipped.
func (t *tableReader) isRow(cells []string) bool {
	if t.headings == nil || len(cells) == 0 {
		return false
	}
	numeric := func(cell string) bool { return strings.IndexAny(strings.TrimLeft(cell, "+-"), "0123456789") == 0 }
	return numeric(cells[0]) &&
		(strings.Trim(cells[0], "+-0123456789.,;") == "" || len(cells) == len(t.headings) && numeric(cells[len(cells)/2]))
}

func (t *tableReader) row(cells []string) error {
	if len(cells) != len(t.headings) {
		return fmt.Errorf("the table has %d columns, and this line %d; if it is not a row, start it with #", len(t.headings), len(cells))
	}
	row := Row{Values: map[string]float64{}}
	var columns []Column
	for i, h := range t.headings {
		if err := row.set(h, cells[i]); err != nil {
			return err
		}
		if h.role == "" {
			columns = append(columns, h.Column)
		}
	}
	if err := row.check(columns); err != nil {
		return err
	}
	if t.open { // sizes that start again are another run's
		rows := t.runs[len(t.runs)-1].Rows
		t.open = row.Size != nil && *row.Size > *rows[len(rows)-1].Size
	}
	if !t.open {
		t.runs, t.open = append(t.runs, Run{Layout: Layout{Title: t.title, Columns: columns}}), true
	}
	run := &t.runs[len(t.runs)-1]
	run.Rows = append(run.Rows, row)
	return nil
}

func (r *Row) set(h heading, cell string) (err error) {
	want := "a whole number"
	switch h.role {
	case "size":
		r.Size = new(int)
		*r.Size, err = strconv.Atoi(cell)
	case "iterations":
		r.Iterations, err = strconv.Atoi(cell)
	case "validation":
		r.Check = Fail
		if strings.EqualFold(cell, string(Pass)) {
			r.Check = Pass
		}
	default:
		want = "a number such as 1234.56"
		r.Values[h.Name], err = strconv.ParseFloat(cell, 64)
	}
	if err != nil {
		return fmt.Errorf("%.40q is %.40q, and must be %s", cmp.Or(h.role, h.Name), cell, want)
	}
	return nil
}
