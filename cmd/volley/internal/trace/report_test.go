package trace

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPrint(t *testing.T) {
	var out strings.Builder
	require.NoError(t, Report{Elapsed: time.Second, Gaps: []string{"rank 1 was not seen"}, Subjects: []Subject{{
		Name: "rank 0", PID: 12, Program: "a\x1b\tb", Ran: time.Hour, Waited: 30 * time.Second, LongestWait: 9 * time.Second,
		Waits: [24]uint64{21: 1000, 23: 1}, Preemptions: 9, Yields: 2, Migrations: 3, Faults: 40, MajorFaults: 1, Retransmits: 5,
		Rivals:   map[string]Delay{"rank 2": {time.Second, 6}, `"hog" (pid 5)`: {20 * time.Second, 1}},
		Syscalls: map[string]uint64{"a": 1, "b": 1, "c": 1, "d": 1, "e": 1, "f": 1, "g": 1, "write": 70},
	}}}.Print(&out))
	assert.Equal(t, `
rank 0: "a\x1b\tb", pid 12
  waits for a CPU
      < 2.1s      1000  ########################################
     < 4.19s         0
      longer         1  #
      waited preempted  behind
         20s         1  "hog" (pid 5)
          1s         6  rank 2
          9s         2  others
  system calls: write 70, a 1, b 1, c 1, d 1, e 1, others 2

            ran  waited  longest  preempted  yielded  migrated  faults  major  syscalls  retransmits
  rank 0  3600s     30s       9s          9        2         3      40      1        77            5

What could have made a message slow, in 1s of tracing:
  rank 0: 5 retransmits in TCP: packets were lost, or acknowledged late
  rank 0: waited for a CPU up to 9s at once, and 30s in all, 20s of it behind "hog" (pid 5)
  rank 0: 1 page fault had to wait for a disk
Incomplete: rank 1 was not seen.
`, out.String())
}

func TestFindingsNameTheWorstFew(t *testing.T) {
	var r Report
	for i := range 6 {
		r.Subjects = append(r.Subjects, Subject{Name: fmt.Sprint("rank ", i), MajorFaults: uint64(i), LongestWait: notableWait - 1})
	}
	assert.Equal(t, []string{
		"rank 5: 5 page faults had to wait for a disk",
		"rank 4: 4 page faults had to wait for a disk",
		"rank 3: 3 page faults had to wait for a disk",
		"  and so for 2 more",
	}, r.findings())
	r.Subjects = r.Subjects[:1]
	assert.Equal(t, []string{"no retransmit, no major page fault, and no wait for a CPU of 100µs"}, r.findings())
}

func TestBrief(t *testing.T) {
	for d, want := range map[time.Duration]string{0: "0ns", 999: "999ns", 999_499: "999µs", 999_500: "1ms", 12_345_678: "12.3ms"} {
		assert.Equal(t, want, formatDuration(d))
	}
}
