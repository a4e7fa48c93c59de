package main

// A group is the cases that one job measures.
type group struct {
	name      string
	ranks     int
	transport string
	bindTo    string // "core" or "none"
	cases     []testCase
}

// wholeJob reports whether the group's one case is the time of the job itself.
func (g group) wholeJob() bool { return g.cases[0].column() == jobTime }

const kib, mib = 1 << 10, 1 << 20

var groups = []group{
	{"shm", 2, "shm", "core", []testCase{
		{"latency", 8}, {"latency", 256}, {"latency", 4 * kib}, {"latency", 64 * kib}, {"latency", mib},
		{"echo", 64 * kib}, {"echo", mib}, {"rate", 8}, {"bw", 64 * kib}, {"bw", mib}, {"match", 4 * kib},
	}},
	{"alloc", 2, "shm", "core", []testCase{{"latency+alloc", 64 * kib}, {"latency+alloc", mib}}},
	{"tcp", 2, "tcp", "core", []testCase{{"latency", 8}, {"latency", 64 * kib}, {"rate", 8}, {"bw", mib}}},
	{"threads", 2, "shm", "none", []testCase{{"threads", 1}, {"threads", 64}}},
	{"go", 2, "shm", "none", inVariants("deadline", "pending", "listener", "select", "reader")},
	{"go-bound", 2, "shm", "core", inVariants("locked", "listener", "select", "reader")},
	{"go-tcp", 2, "tcp", "none", inVariants("listener", "select", "reader")},
	{"crowded", 8, "shm", "none", []testCase{{"barrier", 0}, {"allreduce", 8}, {"alltoall", kib}, {"halo", 2 * kib}}},
	{"packed", 32, "shm", "none", []testCase{{"allreduce", 8}, {"alltoall", kib}}},
	{"patterns", 2, "shm", "core", []testCase{
		{"anysource", 8}, {"posted", 8}, {"probe", 64}, {"ssend", 8}, {"swap", 8}, {"swap", 64 * kib}, {"swap", mib},
		{"flow", 8}, {"flow", 256}, {"mixed", 64 * kib}, {"early", 4 * kib}, {"bibw", 64 * kib},
		{"fresh", 4 * kib}, {"fresh", 64 * kib}, {"fresh", mib},
	}},
	{"patterns-tcp", 2, "tcp", "core", []testCase{
		{"anysource", 8}, {"swap", 8}, {"flow", 8}, {"mixed", 64 * kib}, {"fresh", mib}, {"bibw", 64 * kib},
		{"allreduce", 8}, {"allreduce", mib},
	}},
	{"coll", 2, "shm", "core", []testCase{
		{"barrier", 0}, {"allreduce", 8}, {"allreduce", 4 * kib}, {"allreduce", 64 * kib}, {"allreduce", mib},
		{"bcast", 8}, {"bcast", mib}, {"reduce", 8}, {"reduce", mib},
		{"allgather", 8}, {"allgather", 64 * kib}, {"alltoall", 8}, {"alltoall", 64 * kib},
	}},
	{"nonblocking", 2, "shm", "none", withOverlaps([]testCase{
		{"ibarrier", 0}, {"iallreduce", 8}, {"iallreduce", 64 * kib}, {"iallreduce", mib}, {"ibcast", mib}, {"ialltoall", mib},
	})},
	{"launch", 64, "shm", "none", []testCase{{"launch", 64}}},
	{"first", 64, "shm", "none", []testCase{{"once", kib}}},
	{"shm-sizes", 2, "shm", "core", everySize("latency", "bw")},
	{"tcp-sizes", 2, "tcp", "core", everySize("latency", "bw")},
}

// inVariants returns the shortest ping-pong in each of the variants.
func inVariants(variants ...string) (cases []testCase) {
	for _, variant := range variants {
		cases = append(cases, testCase{"latency+" + variant, 8})
	}
	return cases
}

// withOverlaps returns the cases, and then the overlap of each.
func withOverlaps(cases []testCase) []testCase {
	for _, c := range cases {
		cases = append(cases, testCase{c.test + "-overlap", c.n})
	}
	return cases
}

func everySize(tests ...string) (cases []testCase) {
	for _, test := range tests {
		for size := 1; size <= 4*mib; size *= 2 {
			cases = append(cases, testCase{test, size})
		}
	}
	return cases
}
