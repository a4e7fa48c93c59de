package coll

import (
	"runtime"
	"slices"

	"github.com/volley/volley/internal/sys"
)

// A topology says how a communicator's members are spread over hosts. Only local and me differ between members.
type topology struct {
	sharedMemory   bool // on one host, and all send through that
	oversubscribed bool // on one host, with more members than processors

	// The other fields are set only if there are several hosts, and some host has several members.
	hostOf  []int32 // by rank: an index into leaders
	leaders []int   // each host's lowest rank
	local   []int   // the ranks on this host
	me      int     // in local
	ordered bool    // each host's ranks are consecutive
}

var flat = &topology{}

// sharesCaches reports whether the members talk through shared memory, and all run at the same time.
func (s *topology) sharesCaches() bool { return s.sharedMemory && !s.oversubscribed }

// topology is for the choice of an algorithm. Two members have none, so they need not find out.
func (t *team) topology() *topology {
	if t.comm.Size <= 2 {
		return flat
	}
	return t.discovered()
}

func (t *team) discovered() *topology {
	if known := t.comm.topology; known != nil {
		return known
	}
	return t.discover()
}

// discover runs in the first call that needs the topology, and waits. Asking the members costs each O(log n) messages,
// where reading their modex records would cost O(n).
func (t *team) discover() *topology {
	c := t.comm
	processors, several, network := t.compareHosts()
	found := &topology{sharedMemory: !network, oversubscribed: c.Size > 2 && uint64(c.Size) > processors}
	if several {
		hosts := make([]uint64, c.Size)
		t.allgatherEvenly(sys.Bytes([]uint64{uint64(c.Host)}), sys.Bytes(hosts))
		found = topologyOf(hosts, c.Rank)
	}
	if t.err != nil {
		return flat
	}
	c.topology = found
	return found
}

// compareHosts returns the most processors that any member has, whether the members are on several hosts, and whether any
// sends through a network even to its own.
func (t *team) compareHosts() (processors uint64, several, network bool) {
	host := uint64(t.comm.Host)
	extremes := []uint64{host, ^host, uint64(runtime.NumCPU()), 1}
	if t.comm.SharedMemory {
		extremes[3] = 0
	}
	// A tree takes one link for each member. Those of recursive doubling would be wasted on an oversubscribed host.
	t.reduceAmong(0, sys.Bytes(extremes), sys.Bytes(extremes), &highest)
	t.bcast(0, sys.Bytes(extremes))
	return extremes[2], extremes[0] != ^extremes[1], extremes[3] != 0
}

func topologyOf(hosts []uint64, me int) *topology {
	s := &topology{hostOf: make([]int32, len(hosts)), ordered: true}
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

// levels are two teams: the members on this host, and one leader from each host. The root leads its own host.
type levels struct {
	local, across         team
	localRoot, acrossRoot int
	leads                 bool // this member is in across
}

func (s *topology) levels(t *team, root int) (l levels) {
	here, there := int(s.hostOf[t.me]), int(s.hostOf[root])
	l.local = team{call: t.call, size: len(s.local), me: s.me, ranks: s.local, replaced: noPeer}
	l.across = team{call: t.call, size: len(s.leaders), me: here, ranks: s.leaders, substitute: root, replaced: s.leaders[there]}
	l.acrossRoot = there
	if here == there {
		l.localRoot, _ = slices.BinarySearch(s.local, root)
	}
	l.leads = s.me == l.localRoot
	return l
}
