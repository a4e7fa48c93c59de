// Package placement decides on which host each rank of a job runs.
package placement

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/volley/volley/internal/launch/hostfile"
)

// The most ranks that a job may have.
const (
	MaxRanks    = 4096 // on one host
	MaxJobRanks = 1 << 16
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
	return strings.ToLower(strings.TrimSuffix(h.Name, "."))
}

// Limits returns the most ranks that each host takes, by its Key.
func Limits(entries []hostfile.Entry, local map[string]bool) map[string]int {
	all, _ := merge(entries, local, MaxRanks) // Place reports what is wrong with them
	limits := map[string]int{}
	for _, c := range all {
		limits[c.Key()] = min(c.limit, MaxRanks)
	}
	return limits
}

// A Policy is an order in which slots are filled. It is a flag.Value.
type Policy int

// The policies.
const (
	BySlot Policy = iota // all of one host's, then the next host's
	ByNode               // one of each host's in turn
)

var policyNames = []string{"slot", "node"}

func (p Policy) String() string { return policyNames[p] }

// Set parses a policy's name.
func (p *Policy) Set(name string) error {
	i := slices.Index(policyNames, strings.ToLower(name))
	if i < 0 {
		return errors.New("want slot or node")
	}
	*p = Policy(i)
	return nil
}

// A candidate is a host with all its mentions added up.
type candidate struct {
	Host
	slots, limit int
	free         int // slots, in this round
}

// Place deals out size ranks, and returns the hosts that get any. When every slot is taken it
// starts again, passing over hosts that have reached their limit. The names in local are this machine's.
func Place(entries []hostfile.Entry, local map[string]bool, size int, policy Policy) ([]Host, error) {
	all, err := merge(entries, local, size)
	if err != nil {
		return nil, err
	}
	var open []*candidate
	for rank := 0; rank < size; {
		if len(open) == 0 {
			open = newRound(all)
			if len(open) == 0 {
				return nil, fmt.Errorf("the hosts' max_slots allow %d ranks, and the job has %d", rank, size)
			}
		}
		for _, c := range open {
			turn := c.free
			if policy == ByNode {
				turn = 1
			}
			for range min(turn, size-rank) {
				c.Ranks = append(c.Ranks, rank)
				c.free--
				rank++
			}
		}
		open = slices.DeleteFunc(open, func(c *candidate) bool { return c.free == 0 })
	}
	var hosts []Host
	for _, c := range all {
		if c.Ranks != nil {
			hosts = append(hosts, c.Host)
		}
	}
	return hosts, nil
}

func newRound(all []*candidate) (open []*candidate) {
	for _, c := range all {
		c.free = min(c.slots, c.limit-len(c.Ranks))
		if c.free > 0 {
			open = append(open, c)
		}
	}
	return open
}

// merge adds up the mentions of each host, in the place of the first.
func merge(entries []hostfile.Entry, local map[string]bool, size int) (all []*candidate, err error) {
	byName := map[string]*candidate{}
	for _, e := range entries {
		h := Host{Name: e.Name, Local: local[e.Name] && e.User == ""}
		c := byName[h.Key()]
		if c == nil {
			c = &candidate{Host: h}
			byName[h.Key()], all = c, append(all, c)
		}
		c.User = cmp.Or(c.User, e.User)
		if e.User != "" && e.User != c.User {
			return nil, fmt.Errorf("host %s is given with two users, %s and %s", c.Name, c.User, e.User)
		}
		c.slots += e.Slots
		c.limit += cmp.Or(e.MaxSlots, size)
	}
	return all, nil
}
