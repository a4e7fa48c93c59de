package trace

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/volley/volley/internal/plain"
)

const (
	mostRivals   = 5
	mostSyscalls = 6
	barWidth     = 40
)

// Print writes the details of each subject, a table of them all, and the likely causes of delay.
// Those come last, where a terminal still shows them.
func (r Report) Print(w io.Writer) error {
	var out strings.Builder
	for _, s := range r.Subjects {
		fmt.Fprintf(&out, "\n%s: %q", s.Name, s.Program)
		if pid := fmt.Sprint("pid ", s.PID); pid != s.Name {
			fmt.Fprint(&out, ", ", pid)
		}
		fmt.Fprintln(&out)
		s.printWaits(&out)
		s.printRivals(&out)
		s.printSyscalls(&out)
	}
	r.printTable(&out)
	if len(r.Subjects) > 0 {
		fmt.Fprintf(&out, "\nWhat could have made a message slow, in %s of tracing:\n", formatDuration(r.Elapsed))
	}
	for _, finding := range r.findings() {
		fmt.Fprintf(&out, "  %s\n", finding)
	}
	for _, gap := range r.Gaps {
		fmt.Fprintf(&out, "Incomplete: %s.\n", gap)
	}
	_, err := io.WriteString(w, plain.Lines(out.String()))
	return err
}

func (r Report) printTable(w io.Writer) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprint(table, "\n\tran\twaited\tlongest\tpreempted\tyielded\tmigrated\tfaults\tmajor\tsyscalls\tretransmits\t\n")
	for _, s := range r.Subjects {
		var syscalls uint64
		for _, count := range s.Syscalls {
			syscalls += count
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%d\t%d\t%d\t%d\t%d\t%d\t%d\t\n", s.Name, formatDuration(s.Ran), formatDuration(s.Waited), formatDuration(s.LongestWait),
			s.Preemptions, s.Yields, s.Migrations, s.Faults, s.MajorFaults, syscalls, s.Retransmits)
	}
	_ = table.Flush() // to memory
}

func (s Subject) printWaits(w io.Writer) {
	most := slices.Max(s.Waits[:])
	if most == 0 {
		return
	}
	first, last := 0, len(s.Waits)-1
	for s.Waits[first] == 0 {
		first++
	}
	for s.Waits[last] == 0 {
		last--
	}
	fmt.Fprintln(w, "  waits for a CPU")
	for i := first; i <= last; i++ {
		label := "< " + formatDuration(time.Microsecond<<i)
		if i == len(s.Waits)-1 {
			label = "longer"
		}
		bar := strings.Repeat("#", int((s.Waits[i]*barWidth+most-1)/most)) // rounded up, so that the tail shows
		fmt.Fprintln(w, strings.TrimRight(fmt.Sprintf("%12s %9d  %s", label, s.Waits[i], bar), " "))
	}
}

// worstRivals returns the rivals' descriptions, sorted by the delay that they caused, longest first.
func (s Subject) worstRivals() []string {
	return slices.SortedFunc(maps.Keys(s.Rivals), func(a, b string) int {
		return cmp.Or(cmp.Compare(s.Rivals[b].Time, s.Rivals[a].Time), cmp.Compare(a, b))
	})
}

func (s Subject) printRivals(w io.Writer) {
	if len(s.Rivals) == 0 {
		return
	}
	const row = "%12s %9v  %s\n"
	fmt.Fprintf(w, row, "waited", "preempted", "behind")
	rest := Delay{s.Waited, s.Preemptions}
	for i, rival := range s.worstRivals() {
		if delay := s.Rivals[rival]; i < mostRivals {
			fmt.Fprintf(w, row, formatDuration(delay.Time), delay.Preemptions, rival)
			rest = Delay{rest.Time - delay.Time, rest.Preemptions - delay.Preemptions}
		}
	}
	if rest.Time > 0 || rest.Preemptions > 0 {
		fmt.Fprintf(w, row, formatDuration(rest.Time), rest.Preemptions, "others")
	}
}

func (s Subject) printSyscalls(w io.Writer) {
	names := slices.SortedFunc(maps.Keys(s.Syscalls), func(a, b string) int {
		return cmp.Or(cmp.Compare(s.Syscalls[b], s.Syscalls[a]), cmp.Compare(a, b))
	})
	var counts []string
	var rest uint64
	for i, name := range names {
		if i < mostSyscalls {
			counts = append(counts, fmt.Sprint(name, " ", s.Syscalls[name]))
		} else {
			rest += s.Syscalls[name]
		}
	}
	if rest > 0 {
		counts = append(counts, fmt.Sprint("others ", rest))
	}
	fmt.Fprintf(w, "  system calls: %s\n", cmp.Or(strings.Join(counts, ", "), "none"))
}

// formatDuration formats a time with three significant digits, or in whole seconds.
func formatDuration(d time.Duration) string {
	value := float64(d)
	for _, unit := range []string{"ns", "µs", "ms", "s"} {
		if value < 999.5 {
			return strconv.FormatFloat(value, 'g', 3, 64) + unit
		}
		value /= 1000
	}
	return fmt.Sprintf("%.0fs", d.Seconds())
}
