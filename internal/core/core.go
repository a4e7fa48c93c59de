// Package core holds the few types that every layer shares. It imports none of them, and the
// root package aliases what users see.
package core

import (
	"cmp"
	"fmt"
	"math"
)

// WireVersion numbers every byte layout that passes between processes. Peers with different
// versions refuse each other, so raise it with any change to one.
const WireVersion = 4

// A HostID is the same for processes that can share memory, and differs for all others.
type HostID uint64

// Special ranks and tags. They are far from -1 so that an off-by-one is an error.
const (
	AnySource = math.MinInt32 + iota
	AnyTag
	ProcNull
)

// MaxTag is the largest tag.
const MaxTag = 1<<23 - 1

// A Name identifies a process across jobs.
type Name struct {
	Job  uint64
	Rank int
}

// String returns the job in hexadecimal, a dot, and the rank.
func (n Name) String() string { return fmt.Sprintf("%016x.%d", n.Job, n.Rank) }

// CompareNames orders names by job, then by rank.
func CompareNames(a, b Name) int {
	return cmp.Or(cmp.Compare(a.Job, b.Job), cmp.Compare(a.Rank, b.Rank))
}

// Status describes a message. After ErrTruncated, Len is the length that was sent.
type Status struct{ Source, Tag, Len int }
