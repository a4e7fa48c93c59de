// Package placement decides on which host each rank of a job runs.
package placement

import (
	"cmp"
	"errors"
	"fmt"
	"iter"

	"github.com/volley/volley/internal/launch/hostfile"
)

// The most ranks that a job may have.
const (
	MaxRanks    = 4096 // on one host
	MaxJobRanks = 1 << 17
)

// A Host is a machine and the ranks that it runs.
type Host struct {
	Name  string // as it was first spelled
	User  string // or empty
	Local bool   // it is this machine
	Ranks []int  // in rising order
}

// Login returns what ssh takes for the host.
func (h Host) Login() string {
	if h.User == "" {
		return h.Name
	}
	return h.User + "@" + h.Name
}

// Key is the same for all spellings of a host.
func (h Host) Key() string {
	if h.Local {
		return ""
	}
	return hostfile.Key(h.Name)
}

// An Order is an order in which slots are filled.
type Order int

// The orders.
const (
	BySlot Order = iota // all of one entry's, then the next entry's
	ByNode              // one of each host's in turn
)

// A Mapping says how ranks are dealt out to hosts.
type Mapping struct {
	Order           Order
	PerHost         int  // the slots of every host, in place of its own; 0 keeps those
	Once            bool // a program goes round its hosts' slots only once
	Afresh          bool // each program starts at its first slot, even if an earlier program took that
	NoOversubscribe bool // no host gets more ranks than it has slots
	NoLocal         bool // this machine gets no ranks
}

// A Program is a run of consecutive ranks.
type Program struct {
	N     int              // 0 for as many as its hosts have slots
	Hosts []hostfile.Entry // nil for the job's
}

// A Request is a job to place.
type Request struct {
	Mapping
	Programs []Program
	Hosts    []hostfile.Entry
	Local    map[string]bool // the names that are this machine's
}

// A Result is where a job's ranks run.
type Result struct {
	Hosts  []Host         // those that get ranks, in the order of their first mention
	Sizes  []int          // each program's number of ranks
	Limits map[string]int // the most ranks that each host of the request takes, by its Key
}

// Place deals out the ranks. When every slot is taken it starts again, passing over hosts that have reached their limit.
func Place(r Request) (Result, error) {
	t := table{Mapping: r.Mapping, local: r.Local, byKey: map[string]*candidate{}}
	jobs, err := t.add(r.Hosts)
	if err != nil {
		return Result{}, err
	}
	lists, result, size := make([]*list, len(r.Programs)), Result{Limits: map[string]int{}}, 0
	for i, program := range r.Programs {
		lists[i] = jobs
		if program.Hosts != nil {
			lists[i], err = t.add(program.Hosts)
			if err != nil {
				return Result{}, err
			}
		}
		n, err := t.size(program, lists[i], MaxJobRanks-size)
		if err != nil {
			return Result{}, err
		}
		result.Sizes, size = append(result.Sizes, n), size+n
	}
	if err := t.deal(lists, result.Sizes, size); err != nil {
		return Result{}, err
	}
	for _, c := range t.all {
		result.Limits[c.Key()] = min(t.limit(c), MaxRanks)
		if c.Ranks != nil {
			result.Hosts = append(result.Hosts, c.Host)
		}
	}
	return result, checkLimits(result.Hosts)
}

// size returns a program's number of ranks, if the job has room for it.
func (m Mapping) size(program Program, hosts *list, room int) (int, error) {
	n := cmp.Or(program.N, hosts.total)
	switch {
	case hosts.total == 0 && m.NoLocal:
		return 0, errors.New("no host but this one has a slot, and this one is to get no ranks")
	case hosts.total == 0:
		return 0, errors.New("no host has a slot")
	case n < 1 || n > room:
		return 0, fmt.Errorf("a program would have %d ranks; each needs at least 1, and a job has at most %d", n, MaxJobRanks)
	case m.Once && n > hosts.total:
		return 0, fmt.Errorf("%d ranks do not fit on %d hosts at %d a host; -ppn would go round again", n, len(hosts.slots), m.PerHost)
	}
	return n, nil
}

// deal gives each program's ranks to its list of hosts. Programs that share a list go on where the last one stopped.
func (t *table) deal(lists []*list, sizes []int, size int) error {
	rank := 0
	for i := 0; i < len(lists); {
		hosts, end := lists[i], rank+sizes[i]
		for i++; i < len(lists) && lists[i] == hosts && !t.Afresh; i++ {
			end += sizes[i]
		}
		for c := range t.freeSlots(hosts) {
			c.Ranks = append(c.Ranks, rank)
			rank++
			if rank == end {
				break
			}
		}
		switch {
		case rank < end && t.NoOversubscribe:
			return fmt.Errorf("the hosts' slots allow %d ranks without oversubscribing, and the job has %d", rank, size)
		case rank < end:
			return fmt.Errorf("the hosts' max_slots allow %d ranks, and the job has %d", rank, size)
		}
	}
	return nil
}

// freeSlots is slots without those of the first round that earlier programs took.
func (m Mapping) freeSlots(l *list) iter.Seq[*candidate] {
	return func(yield func(*candidate) bool) {
		passed := map[*candidate]int{}
		for c := range m.slots(l) {
			taken := !m.Afresh && passed[c] < min(len(c.Ranks), l.slots[c])
			passed[c]++
			if !taken && !yield(c) {
				return
			}
		}
	}
}

func checkLimits(hosts []Host) error {
	if len(hosts) > hostfile.MaxHosts {
		return fmt.Errorf("the job would use %d hosts, and the limit is %d", len(hosts), hostfile.MaxHosts)
	}
	for _, host := range hosts {
		if len(host.Ranks) > MaxRanks {
			return fmt.Errorf("%s would get %d ranks, and a host takes at most %d", host.Name, len(host.Ranks), MaxRanks)
		}
	}
	return nil
}
