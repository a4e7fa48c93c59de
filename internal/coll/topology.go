package coll

import (
	"runtime"
	"slices"
)

// A topology says how a communicator's members are spread over hosts. Only local and me differ between members.
type topology struct {
	oneHost        bool
	oversubscribed bool // on one host, with more members than processors

	// The other fields are set only if there are several hosts, and some host has several members.
	hostOf  []int32 // by rank: an index into leaders
	leaders []int   // each host's lowest rank
	local   []int   // the ranks on this host
	me      int     // in local
	ordered bool    // each host's ranks are consecutive
}

var flat = &topology{}

// sharesCaches reports whether the members run on one host, and all at the same time.
func (s *topology) sharesCaches() bool { return s.oneHost && !s.oversubscribed }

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
	processors, several := t.compareHosts()
	found := &topology{oneHost: true, oversubscribed: c.Size > 2 && uint64(c.Size) > processors}
	if several {
		hosts := make([]uint64, c.Size)
		allgatherEvenly(t, []uint64{uint64(c.Host)}, hosts)
		found = topologyOf(hosts, c.Rank)
	}
	if t.err != nil {
		return flat
	}
	c.topology = found
	return found
}

// compareHosts returns the most processors that any member has, and whether the members are on several hosts.
func (t *team) compareHosts() (processors uint64, several bool) {
	host := uint64(t.comm.Host)
	extremes := []uint64{host, ^host, uint64(runtime.NumCPU())}
	allreduceByDoubling(t, extremes, extremes, highest)
	return extremes[2], extremes[0] != ^extremes[1]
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
