package check

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/volley/volley/internal/plain"
)

// WriteTable writes a row for each host, and then the findings.
func (r *Report) WriteTable(w io.Writer) error {
	var text bytes.Buffer
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "# Host\tRanks\tTransport\tDevice\tLatency (us)\tBandwidth (MB/s)\tResult")
	list := func(words []string) string { return cmp.Or(plain.Text(strings.Join(words, ",")), "-") }
	for host, h := range r.Hosts {
		fmt.Fprintf(table, "%s\t%d\t%s\t%s\t%s\t%s\t%s\n", plain.Text(h.Name), len(h.Ranks), list(h.Transports), list(h.Devices),
			figure("%.2f", h.Latency), figure("%.1f", h.Bandwidth), r.resultOf(host))
	}
	_ = table.Flush() // a Buffer takes all
	for _, f := range r.Findings {
		fmt.Fprintf(&text, "\n%s: %s\n  Seen: %s\n  Likely cause: %s\n",
			strings.ToUpper(string(f.Verdict)), plain.Text(f.Subject), plain.Text(f.Evidence), plain.Text(f.Cause))
	}
	text.WriteByte('\n')
	for _, note := range r.Notes {
		fmt.Fprintln(&text, plain.Text(note))
	}
	fmt.Fprintln(&text, r.Summary())
	_, err := text.WriteTo(w)
	return err
}

// Summary is one line, with none of a user's text.
func (r *Report) Summary() string {
	outcome, sound := "Failed", r.pairsWhere(func(p *Pair) bool { return p.Verdict == OK })
	if r.Passed {
		outcome = "Passed"
	}
	return fmt.Sprintf("%s: %d of %s ok, %s, in %.1f s", outcome, len(sound), count(len(r.Pairs), "pair"), count(len(r.Findings), "finding"), r.Seconds)
}

// resultOf also shows the faults that a host shares with others.
func (r *Report) resultOf(host int) string {
	if v := r.Hosts[host].Verdict; v != OK {
		return strings.ToUpper(string(v))
	}
	pairs := r.pairsWhere(func(p *Pair) bool { return p.hasHost(host) })
	if sound := r.pairsWhere(func(p *Pair) bool { return p.hasHost(host) && p.Verdict == OK }); len(sound) < len(pairs) {
		return fmt.Sprintf("ok in %d of %s", len(sound), count(len(pairs), "pair"))
	}
	return string(OK)
}

func figure(format string, value float64) string {
	if value == 0 {
		return "-"
	}
	return fmt.Sprintf(format, value)
}
