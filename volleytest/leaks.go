package volleytest

import (
	"context"
	"fmt"
	"runtime/pprof"
	"strings"
	"time"
)

// Goroutines inherit profiler labels, so a label identifies one job's goroutines even while other tests run.
const labelKey = "volleytest"

// leakTimeout is how long goroutines get to finish returning.
const leakTimeout = 3 * time.Second

func labelOf(job uint64) string { return fmt.Sprintf("%016x", job) }

func labelGoroutine(job uint64) {
	pprof.SetGoroutineLabels(pprof.WithLabels(context.Background(), pprof.Labels(labelKey, labelOf(job))))
}

// leaked returns the stacks of the job's goroutines that do not end.
func leaked(job uint64) string {
	for pause := time.Millisecond; ; pause *= 2 {
		var profile, stacks strings.Builder
		_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a Builder takes everything
		for stack := range strings.SplitSeq(profile.String(), "\n\n") {
			// The first signal.Notify starts a goroutine for good, whoever calls it.
			if strings.Contains(stack, labelOf(job)) && !strings.Contains(stack, "os/signal.loop") {
				fmt.Fprintln(&stacks, stack)
			}
		}
		if stacks.Len() == 0 || 2*pause > leakTimeout {
			return stacks.String()
		}
		time.Sleep(pause)
	}
}
