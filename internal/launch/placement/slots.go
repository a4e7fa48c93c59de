package placement

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/volley/volley/internal/launch/hostfile"
)

// A candidate is a host that a request mentions.
type candidate struct {
	Host
	maxSlots  int // the least that any list allows it
	mostSlots int // the most that any list gives it
}

// A table holds every host of a request once.
type table struct {
	Mapping
	local map[string]bool
	byKey map[string]*candidate
	all   []*candidate
}

// A turn is consecutive slots of one host.
type turn struct {
	host  *candidate
	slots int
}

// A list is the hosts of the job, or of one program. It leaves out those that have no slots.
type list struct {
	turns []turn
	slots map[*candidate]int // the sum of each host's turns
	total int
}

// add enters the hosts of one list.
func (t *table) add(entries []hostfile.Entry) (*list, error) {
	l, maxSlots := &list{slots: map[*candidate]int{}}, map[*candidate]int{}
	for _, e := range entries {
		c, err := t.find(e)
		if err != nil {
			return nil, err
		}
		if e.Slots == 0 || c.Local && t.NoLocal {
			continue
		}
		l.turns = append(l.turns, turn{c, e.Slots})
		l.slots[c] += e.Slots
		maxSlots[c] += cmp.Or(e.MaxSlots, MaxJobRanks)
	}
	for c, slots := range l.slots {
		c.maxSlots, c.mostSlots = min(c.maxSlots, maxSlots[c]), max(c.mostSlots, slots)
		if t.PerHost > 0 {
			l.slots[c] = t.PerHost
		}
		l.total += l.slots[c]
	}
	if t.Order == ByNode || t.PerHost > 0 {
		l.mergeTurns()
	}
	return l, nil
}

func (t *table) find(e hostfile.Entry) (*candidate, error) {
	h := Host{Name: e.Name, Local: t.local[e.Name] && e.User == ""}
	c := t.byKey[h.Key()]
	if c == nil {
		c = &candidate{Host: h, maxSlots: MaxJobRanks}
		t.byKey[h.Key()], t.all = c, append(t.all, c)
	}
	c.User = cmp.Or(c.User, e.User)
	if e.User != "" && e.User != c.User {
		return nil, fmt.Errorf("host %s is given with two users, %s and %s", c.Name, c.User, e.User)
	}
	return c, nil
}

// mergeTurns leaves each host one turn with all its slots, in the place of its first.
func (l *list) mergeTurns() {
	merged, seen := l.turns[:0], map[*candidate]bool{}
	for _, t := range l.turns {
		if !seen[t.host] {
			seen[t.host] = true
			merged = append(merged, turn{t.host, l.slots[t.host]})
		}
	}
	l.turns = merged
}

// limit returns the most ranks that a host takes.
func (m Mapping) limit(c *candidate) int {
	if m.NoOversubscribe {
		return min(c.maxSlots, c.mostSlots)
	}
	return c.maxSlots
}

// slots yields the host of each slot, round after round, until all have reached their limits.
func (m Mapping) slots(l *list) iter.Seq[*candidate] {
	return func(yield func(*candidate) bool) {
		full := func(t turn) bool { return len(t.host.Ranks) >= m.limit(t.host) }
		for round := slices.Clone(l.turns); len(round) > 0; round = slices.DeleteFunc(round, full) {
			// A turn with slots left goes to the back of the queue.
			for queue := slices.Clone(round); len(queue) > 0; queue = queue[1:] {
				t := queue[0]
				if m.Order == ByNode && t.slots > 1 && !full(t) {
					queue, t.slots = append(queue, turn{t.host, t.slots - 1}), 1
				}
				for ; t.slots > 0 && !full(t); t.slots-- {
					if !yield(t.host) {
						return
					}
				}
			}
		}
	}
}
