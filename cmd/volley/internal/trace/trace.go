// Package trace counts what delays a job's ranks, with the eBPF programs in bpf/.
package trace

import "time"

//go:generate ./generate

// A Target is a process to report on, with all that it starts.
type Target struct {
	Name string // such as "rank 0"
	PID  int

	// InnerPID, unless zero, is the pid of the real program behind a wrapper, in that program's own pid namespace. The
	// wrapper's own work is then left out.
	InnerPID int
}

// A Report is what happened to each target.
type Report struct {
	Elapsed  time.Duration
	Subjects []Subject
	Gaps     []string // a sentence for each thing that the figures lack
}

// A Subject has the sums over a target's threads.
type Subject struct {
	Name    string
	PID     int
	Program string // as the kernel names it, so it may hold any bytes

	Ran, Waited, LongestWait time.Duration

	// Waits[i] is how many waits for a CPU were shorter than 2^i µs and in no earlier bucket. The
	// last bucket has all the rest.
	Waits [24]uint64

	Preemptions, Yields, Migrations uint64
	Faults, MajorFaults             uint64 // the first includes the second
	Retransmits                     uint64

	Rivals   map[string]Delay // by a description that is safe to print
	Syscalls map[string]uint64
}

// A Delay is the cost of one rival, which is a process that held a CPU that the subject wanted.
type Delay struct {
	Time        time.Duration // how long it ran while the subject waited
	Preemptions uint64
}
