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
	Load
	Topic
	Columns []Column `json:"columns"`

	Title  string   `json:"-"`
	Notes  []string `json:"-"` // comment lines below the title
	Inline bool     `json:"-"` // a row names its own values, and there are no headings
	Narrow bool     `json:"-"` // a table's columns fit their headings, and do not have OSU's width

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

// A Load says how calls to a service were made. A topic's throughput has the last three fields.
type Load struct {
	Rate     int           `json:"rate,omitzero"`    // the calls due each second; 0 for a closed loop
	Callers  int           `json:"callers,omitzero"` // in all ranks
	Duration time.Duration `json:"duration_ns,omitzero"`
	Timeout  time.Duration `json:"timeout_ns,omitzero"`
	Address  string        `json:"address,omitzero"` // of a server outside the job
}

// A Topic says how messages were published, and who read them.
type Topic struct {
	Policy      string `json:"policy,omitzero"`
	LogSize     int    `json:"log_size,omitzero"`    // in bytes
	Subscribers int    `json:"subscribers,omitzero"` // to one topic, in all ranks
	InPlace     bool   `json:"in_place,omitzero"`
	Contents    bool   `json:"contents_checked,omitzero"` // and not only the numbering
}

// A Column describes one of the values in every row.
type Column struct {
	Name    string `json:"name"`
	Unit    string `json:"unit"`
	Heading string `json:"-"`
	Whole   bool   `json:"-"` // it is a count, which a table and CSV write without decimals
}

// A Row is one measurement. All rows of a run have the same fields set, up to Check.
type Row struct {
	Size       *int               `json:"size,omitzero"` // in bytes; nil if the benchmark has no sizes
	Iterations int                `json:"iterations"`
	Warmup     int                `json:"warmup"`
	Values     map[string]float64 `json:"values"` // by column name
	Check      Verdict            `json:"check,omitzero"`

	RateMissed bool     `json:"rate_missed,omitzero"` // calls succeeded more slowly than the Load's Rate
	Warnings   []string `json:"warnings,omitzero"`    // a line each, of what the values do not say plainly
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
