package trace

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

const (
	// A shorter wait is what any wake-up may cost.
	notableWait = 100 * time.Microsecond

	mostFindings = 3 // of each kind
)

// A cause is a kind of delay.
type cause struct {
	measure func(Subject) uint64 // zero for a subject that was not affected
	explain func(Subject) string
}

// causes are sorted by what one event can cost.
var causes = []cause{
	{
		func(s Subject) uint64 { return s.Retransmits },
		func(s Subject) string {
			return fmt.Sprintf("%s in TCP: packets were lost, or acknowledged late", counted(s.Retransmits, "retransmit"))
		},
	},
	{
		func(s Subject) uint64 {
			if s.LongestWait < notableWait {
				return 0
			}
			return uint64(s.LongestWait)
		},
		func(s Subject) string {
			text := fmt.Sprintf("waited for a CPU up to %s at once, and %s in all", formatDuration(s.LongestWait), formatDuration(s.Waited))
			if rivals := s.worstRivals(); len(rivals) > 0 {
				text += fmt.Sprintf(", %s of it behind %s", formatDuration(s.Rivals[rivals[0]].Time), rivals[0])
			}
			return text
		},
	},
	{
		func(s Subject) uint64 { return s.MajorFaults },
		func(s Subject) string { return counted(s.MajorFaults, "page fault") + " had to wait for a disk" },
	},
}

// findings returns, for each cause, a line for each of the subjects that it delayed most.
func (r Report) findings() (lines []string) {
	for _, kind := range causes {
		hit := slices.DeleteFunc(slices.Clone(r.Subjects), func(s Subject) bool { return kind.measure(s) == 0 })
		slices.SortStableFunc(hit, func(a, b Subject) int { return cmp.Compare(kind.measure(b), kind.measure(a)) })
		for _, s := range hit[:min(len(hit), mostFindings)] {
			lines = append(lines, s.Name+": "+kind.explain(s))
		}
		if len(hit) > mostFindings {
			lines = append(lines, fmt.Sprintf("  and so for %d more", len(hit)-mostFindings))
		}
	}
	if lines == nil && len(r.Subjects) > 0 {
		return []string{"no retransmit, no major page fault, and no wait for a CPU of " + formatDuration(notableWait)}
	}
	return lines
}

func counted(n uint64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
