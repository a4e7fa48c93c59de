// Package report holds a benchmark's results, writes them as a table, CSV or JSON, and reads them. The
// package is volley's own, and may change.
package report

import (
	"fmt"
	"time"
)

// version changes only when a field goes or changes its meaning. Adding a field does not change it.
const version = 1

// A Run is one run of one benchmark. Its JSON form is stored by users, and later releases read it.
type Run struct {
	Version   int       `json:"version"`
	Benchmark string    `json:"benchmark"`
	Started   time.Time `json:"started"`
	Setting
	Layout
	Rows []Row `json:"rows"`
}

// A Setting says where a benchmark ran. The parameters, and the fields after them, are rank 0's.
type Setting struct {
	Ranks      int               `json:"ranks"`
	Hosts      int               `json:"hosts"`
	Transports []string          `json:"transports"` // those between ranks whose messages were timed
	Params     map[string]string `json:"params"`     // those that were set
	Go         string            `json:"go"`
	OS         string            `json:"os"`
	Arch       string            `json:"arch"`
	CPUs       int               `json:"cpus"` // those that the rank may run on
	GOMAXPROCS int               `json:"gomaxprocs"`
}

// A Layout says what a benchmark measures, and how its table looks.
type Layout struct {
	Window    int  `json:"window,omitzero"`
	Senders   int  `json:"senders,omitzero"`
	Receivers int  `json:"receivers,omitzero"`
	Alloc     bool `json:"alloc,omitzero"`
	Conditions
	Columns []Column `json:"columns"`

	Title  string   `json:"-"`
	Notes  []string `json:"-"` // comment lines below the title
	Inline bool     `json:"-"` // a row names its own values, and there are no headings

	// IterationsAfter names the column that the iterations follow in a table or CSV, if any.
	IterationsAfter string `json:"-"`
}

// Conditions are the extra loads and delays under which a ping-pong ran, and how it was written.
type Conditions struct {
	LiveContext    bool          `json:"live_context,omitzero"`
	GCHeap         int           `json:"gc_heap,omitzero"` // in bytes
	Silence        time.Duration `json:"silence_ns,omitzero"`
	Idle           int           `json:"idle,omitzero"` // ranks, besides those of the Setting
	IdleTransports []string      `json:"idle_transports,omitzero"`
	Style          string        `json:"style,omitzero"` // empty for the plain loop
}

// A Column describes one of the values in every row.
type Column struct {
	Name    string `json:"name"`
	Unit    string `json:"unit"`
	Heading string `json:"-"`
}

// A Row is one measurement. All rows of a run have the same fields set.
type Row struct {
	Size       *int               `json:"size,omitzero"` // in bytes; nil if the benchmark has no sizes
	Iterations int                `json:"iterations"`
	Warmup     int                `json:"warmup"`
	Values     map[string]float64 `json:"values"` // by column name
	Check      Verdict            `json:"check,omitzero"`
}

// SizeText writes a number of bytes in the largest binary unit that divides it.
func SizeText(size int) string {
	units := []string{"B", "KiB", "MiB", "GiB"}
	for ; len(units) > 1 && size > 0 && size%1024 == 0; size /= 1024 {
		units = units[1:]
	}
	return fmt.Sprintf("%d %s", size, units[0])
}

// A Verdict says whether the data arrived intact. It is empty if the data was not checked.
type Verdict string

// The verdicts.
const (
	Pass Verdict = "Pass"
	Fail Verdict = "Fail"
)
