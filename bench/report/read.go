package report

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
)

// The limits of what Read accepts.
const (
	maxFileSize = 4 << 20
	maxColumns  = 64
	maxSize     = 1 << 50
	maxValue    = 1e15
)

// Read returns the runs in a file: volley's JSON, or tables from volley or the OSU Micro-Benchmarks.
// There is at least one. Each has a column and a row, and every row has a value in every column.
// Lines may have a launcher's tags. The name is for errors.
func Read(name string, r io.Reader) ([]Run, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("%s is over %s: copy the results to a file of their own", name, SizeText(maxFileSize))
	}
	var runs []Run
	for _, s := range splitStreams(bytes.TrimPrefix(data, []byte("\uFEFF"))) {
		more, line, err := s.read()
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", name, line, err)
		}
		runs = append(runs, more...)
	}
	if len(runs) == 0 {
		return nil, fmt.Errorf("%s has no results: want UTF-8 text with volley's JSON, or with rows under a heading such as %q",
			name, "# Size  Latency (us)")
	}
	return runs, nil
}

// readJSON reads consecutive documents. With an error it returns the line of the fault, or of the run that has it.
func readJSON(data []byte) (runs []Run, line int, err error) {
	lineAt := func(offset int64) int { return 1 + bytes.Count(data[:min(int(offset), len(data))], []byte("\n")) }
	for decoder := json.NewDecoder(bytes.NewReader(data)); ; {
		start := int64(len(data) - len(bytes.TrimLeft(data[decoder.InputOffset():], " \t\r\n")))
		var document json.RawMessage
		if err := decoder.Decode(&document); err == io.EOF {
			return runs, 0, nil
		} else if errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, lineAt(int64(len(data) - 1)), errors.New("the JSON is cut short")
		} else if err != nil {
			syntax := new(json.SyntaxError)
			errors.As(json.Unmarshal(data[start:], &document), &syntax) // a decoder's own offset leaves out blanks
			return nil, lineAt(start + syntax.Offset), err
		}
		var run Run
		err := json.Unmarshal(document, &run)
		if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && run.Version <= version {
			return nil, lineAt(start + mistyped.Offset), fmt.Errorf("the field %q cannot be a JSON %.40s", mistyped.Field, mistyped.Value)
		}
		if err == nil || run.Version > version {
			err = run.check()
		}
		if err == nil && hasNullValue(document) {
			err = errors.New("a value in this run is null")
		}
		if err != nil {
			return nil, lineAt(start), err
		}
		runs = append(runs, run)
	}
}

// hasNullValue reports whether any value is null, which a Run would read as 0.
func hasNullValue(document []byte) bool {
	type row struct{ Values map[string]*float64 }
	var run struct{ Rows []row }
	_ = json.Unmarshal(document, &run) // it has been read as a Run
	return slices.ContainsFunc(run.Rows, func(r row) bool { return slices.Contains(slices.Collect(maps.Values(r.Values)), nil) })
}

func (r *Run) check() error {
	switch {
	case r.Version > version:
		return fmt.Errorf("the run has format version %d, and this volley reads %d: install a later one", r.Version, version)
	case r.Version < 1 || len(r.Columns) == 0 || len(r.Rows) == 0:
		return errors.New("want a run from `volley bench --format json`, which has a version, columns and rows")
	case len(r.Columns) > maxColumns:
		return fmt.Errorf("the run has over %d columns", maxColumns)
	}
	for i, row := range r.Rows {
		err := row.check(r.Columns)
		if len(r.Rows) > 1 && row.Size == nil {
			err = errors.New("it has no size")
		}
		if err != nil {
			return fmt.Errorf("row %d of this run: %w", i+1, err)
		}
	}
	return nil
}

func (r Row) check(columns []Column) error {
	if r.Size != nil && (*r.Size < 0 || *r.Size > maxSize) {
		return fmt.Errorf("%d is not a message size", *r.Size)
	}
	for _, c := range columns {
		if value, found := r.Values[c.Name]; !found {
			return fmt.Errorf("it has no value for %.40q", c.Name)
		} else if !(value >= 0 && value <= maxValue) {
			return fmt.Errorf("%.40q is %v, and must be from 0 to %g", c.Name, value, maxValue)
		}
	}
	return nil
}

// Failed reports whether any size got wrong data.
func (r *Run) Failed() bool {
	return slices.ContainsFunc(r.Rows, func(row Row) bool { return row.Check == Fail })
}

// FellShort reports whether any size has calls that failed, or missed its rate. Only JSON records the latter.
func (r *Run) FellShort() bool {
	return slices.ContainsFunc(r.Rows, func(row Row) bool { return row.RateMissed || row.Values["failed"] > 0 })
}
