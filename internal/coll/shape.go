package coll

import (
	"hash/fnv"
	"runtime"
	"slices"

	"github.com/volley/volley/internal/sys"
)

// A shape is how a communicator's members are spread over hosts. It is the same at all of them, but
// for local and its indexes.
type shape struct {
	crowded bool // on one host, with more members than processors

	// The rest is set only where there are two levels to use: several hosts, and one with several members.
	hostOf  []int32 // by rank: an index into leaders
	leaders []int   // each host's lowest rank
	local   []int   // the ranks on this host
	me      int     // in local
	ordered bool    // each host's ranks are consecutive
}

var flat = &shape{}

// HostID stands for a host's name.
func HostID(host string) uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(host))
	return hash.Sum64()
}

func (t *team) shape() *shape {
	if known := t.comm.shape; known != nil {
		return known
	}
	return t.learnShape()
}

// learnShape finds the shape on the first call that can use it. Asking the members costs each
// O(log n) messages, where reading their records would cost O(n).
func (t *team) learnShape() *shape {
	c := t.comm
	if c.Size <= 2 {
		c.shape = flat
		return flat
	}
	processors, several := t.survey()
	found := flat
	if uint64(c.Size) > processors {
		found = &shape{crowded: true}
	}
	if several {
		hosts, all := make([]uint64, c.Size), evenBlocks(8*c.Size, c.Size)
		hosts[c.Rank] = HostID(c.HostOf(c.Rank))
		t.allgather(sys.Bytes(hosts), &all)
		found = shapeOf(hosts, c.Rank)
	}
	if t.err != nil {
		return flat
	}
	c.shape = found
	return found
}

// onOneHost is apart from the shape, which a pair of members is spared from learning.
func (t *team) onOneHost() bool {
	if t.comm.hosts == 0 {
		if _, several := t.survey(); t.err == nil && several {
			t.comm.hosts = severalHosts
		} else if t.err == nil {
			t.comm.hosts = oneHost
		}
	}
	return t.comm.hosts == oneHost
}

// A spread is 0 until it is known.
type spread uint8

const oneHost, severalHosts spread = 1, 2

// survey finds the most processors that any member has, and whether their hosts differ.
func (t *team) survey() (processors uint64, several bool) {
	host := HostID(t.comm.HostOf(t.comm.Rank))
	extremes := []uint64{host, ^host, uint64(runtime.NumCPU())}
	allreduceByDoubling(t, extremes, extremes, highest)
	return extremes[2], extremes[0] != ^extremes[1]
}

func shapeOf(hosts []uint64, me int) *shape {
	s := &shape{hostOf: make([]int32, len(hosts)), ordered: true}
	indexes := map[uint64]int32{}
	for rank, host := range hosts {
		index, seen := indexes[host]
		if !seen {
			index = int32(len(s.leaders))
			indexes[host], s.leaders = index, append(s.leaders, rank)
		}
		s.hostOf[rank], s.ordered = index, s.ordered && int(index) == len(s.leaders)-1
		if rank == me {
			s.me = len(s.local)
		}
		if host == hosts[me] {
			s.local = append(s.local, rank)
		}
	}
	if len(s.leaders) == len(hosts) {
		return flat
	}
	return s
}

// levels splits a call in two: among the members on this host, and among one of each host's. Root
// speaks for its own host.
type levels struct {
	local, across         team
	localRoot, acrossRoot int
	leads                 bool // this member is in across
}

func (s *shape) levels(t *team, root int) (l levels) {
	here, there := int(s.hostOf[t.me]), int(s.hostOf[root])
	l.local = team{call: t.call, size: len(s.local), me: s.me, ranks: s.local, standInFor: nobody}
	l.across = team{call: t.call, size: len(s.leaders), me: here, ranks: s.leaders, standIn: root, standInFor: s.leaders[there]}
	if l.acrossRoot = there; here == there {
		l.localRoot, _ = slices.BinarySearch(s.local, root)
	}
	l.leads = s.me == l.localRoot
	return l
}
