package check

import (
	"encoding/json"
	"io"
	"slices"
	"strings"
	"time"
)

// The JSON's format and version. The version changes only if a field goes, or changes its meaning.
const (
	format  = "volley-check"
	version = 1
)

// A Verdict is what the check says of a pair or a host.
type Verdict string

// The verdicts.
const (
	OK          Verdict = "ok"
	Slow        Verdict = "slow"
	Fallback    Verdict = "fallback"
	Wrong       Verdict = "wrong"
	Unreachable Verdict = "unreachable"
	Broken      Verdict = "broken"
	Hung        Verdict = "hung"
	Failed      Verdict = "failed"   // with an error of any other kind
	Lost        Verdict = "lost"     // of a host with a rank that does not answer
	Untested    Verdict = "untested" // of a pair with such a rank, or after an interruption
)

// A Report is the outcome of a check. Latencies are in µs and bandwidths in MB/s, and 0 if they were not measured.
type Report struct {
	Format      string    `json:"format"`
	Version     int       `json:"version"`
	Started     time.Time `json:"started"`
	Seconds     float64   `json:"seconds"`
	Passed      bool      `json:"passed"`
	Interrupted bool      `json:"interrupted,omitzero"`
	Findings    []Finding `json:"findings"`
	Notes       []string  `json:"notes,omitempty"`
	Hosts       []Host    `json:"hosts"`
	Pairs       []Pair    `json:"pairs"`
}

// A Host sums up its pairs with other hosts or, if it is the only one, those of its own ranks.
type Host struct {
	Name       string   `json:"name"`
	Ranks      []int    `json:"ranks"`
	Verdict    Verdict  `json:"verdict"` // OK unless a finding is about this host alone
	Ports      []string `json:"active_ports,omitempty"`
	Transports []string `json:"transports,omitempty"`
	Devices    []string `json:"devices,omitempty"`
	Latency    float64  `json:"latency_us,omitzero"`
	Bandwidth  float64  `json:"bandwidth_mb_s,omitzero"`
}

// A Pair is two ranks, the lower first.
type Pair struct {
	Verdict  Verdict `json:"verdict"`
	Abridged bool    `json:"abridged,omitzero"` // its long sizes were left out, since one end has a very slow link
	Ends     [2]End  `json:"ends"`

	typical speed // what a slow pair was compared with
}

// An End is what one rank of a pair saw.
type End struct {
	Rank       int      `json:"rank"`
	Host       int      `json:"host"` // an index of Report.Hosts
	Transports []string `json:"transports,omitempty"`
	Devices    []string `json:"devices,omitempty"`
	Fallback   string   `json:"fallback,omitzero"`
	Latency    float64  `json:"latency_us,omitzero"`     // only the first end measures it
	Bandwidth  float64  `json:"bandwidth_mb_s,omitzero"` // from this end to the other
	Fault      *Fault   `json:"fault,omitzero"`
}

// A Fault is the first thing that went wrong at one end.
type Fault struct {
	Verdict Verdict `json:"verdict"`
	Step    string  `json:"step"`
	Error   string  `json:"error"`
}

// A Finding is one thing to repair, which may account for many pairs.
type Finding struct {
	Verdict  Verdict `json:"verdict"`
	Hosts    []int   `json:"hosts"` // indexes of Report.Hosts
	Pairs    int     `json:"pairs"`
	Subject  string  `json:"subject"`
	Evidence string  `json:"evidence"`
	Cause    string  `json:"likely_cause"`
}

func newReport(l layout, started time.Time) *Report {
	r := &Report{Format: format, Version: version, Started: started.UTC().Truncate(time.Second), Findings: []Finding{}}
	for host, name := range l.names {
		r.Hosts = append(r.Hosts, Host{Name: name, Ranks: l.ranks[host], Verdict: OK})
	}
	return r
}

// WriteJSON writes one document.
func (r *Report) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

// MayHang reports whether ranks may be left that only an Abort can end.
func (r *Report) MayHang() bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Verdict != Slow && f.Verdict != Fallback })
}

// Local reports whether both ends are on one host.
func (p *Pair) Local() bool { return p.Ends[0].Host == p.Ends[1].Host }

func (p *Pair) ranks() [2]int { return [2]int{p.Ends[0].Rank, p.Ends[1].Rank} }

func (p *Pair) hasHost(host int) bool { return p.Ends[0].Host == host || p.Ends[1].Host == host }

func (p *Pair) transports() []string { return union(p.Ends[0].Transports, p.Ends[1].Transports) }

// route names the pair's transports.
func (p *Pair) route() string { return strings.Join(p.transports(), "+") }

// fault returns the fault that says the most, and the end that saw it. One end often hangs only because the other failed.
func (p *Pair) fault() (End, *Fault) {
	for _, v := range []Verdict{Wrong, Unreachable, Broken, Failed, Hung} {
		for _, end := range p.Ends {
			if end.Fault != nil && end.Fault.Verdict == v {
				return end, end.Fault
			}
		}
	}
	return End{}, nil
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// pairsWhere returns pointers into r.Pairs.
func (r *Report) pairsWhere(keep func(*Pair) bool) (pairs []*Pair) {
	for i := range r.Pairs {
		if keep(&r.Pairs[i]) {
			pairs = append(pairs, &r.Pairs[i])
		}
	}
	return pairs
}
