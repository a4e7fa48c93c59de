package core

import (
	"iter"
	"slices"
)

// A Group is an immutable, ordered set of processes. The zero Group is empty.
//
// Ranks of one job that are evenly spaced take no memory beyond the Group itself.
type Group struct {
	first        Name
	size, stride int
	list         *memberList // nil if they are evenly spaced
}

type memberList struct {
	names []Name
	ranks map[Name]int
}

// Range returns the group of size ranks that starts at first.
func Range(first Name, size int) Group { return Group{first: first, size: size, stride: 1} }

// GroupOf returns the group of names, which it may keep. distinct is false if one is repeated.
func GroupOf(names []Name) (g Group, distinct bool) {
	if len(names) == 0 {
		return Group{}, true
	}
	g = Range(names[0], len(names))
	if len(names) > 1 {
		g.stride = names[1].Rank - names[0].Rank
	}
	even := g.stride != 0
	for rank, name := range names {
		even = even && g.Name(rank) == name
	}
	if even {
		return g, true
	}
	g.list = &memberList{names, make(map[Name]int, len(names))}
	for rank, name := range names {
		g.list.ranks[name] = rank
	}
	return g, len(g.list.ranks) == len(names)
}

// Size returns the number of members.
func (g Group) Size() int { return g.size }

// Name returns the member at rank, which must be in range.
func (g Group) Name(rank int) Name {
	if g.list != nil {
		return g.list.names[rank]
	}
	return Name{g.first.Job, g.first.Rank + rank*g.stride}
}

// Rank returns the position of n, if it is a member.
func (g Group) Rank(n Name) (rank int, ok bool) {
	if g.list != nil {
		rank, ok = g.list.ranks[n]
		return rank, ok
	}
	if g.size > 0 {
		rank = (n.Rank - g.first.Rank) / g.stride
		if rank >= 0 && rank < g.size && g.Name(rank) == n {
			return rank, true
		}
	}
	return 0, false
}

// Has reports whether n is a member.
func (g Group) Has(n Name) bool {
	_, ok := g.Rank(n)
	return ok
}

// Within reports whether every member is of one job.
func (g Group) Within(job uint64) bool {
	if g.list == nil {
		return g.size == 0 || g.first.Job == job
	}
	return !slices.ContainsFunc(g.list.names, func(n Name) bool { return n.Job != job })
}

// All yields the members in order.
func (g Group) All() iter.Seq[Name] {
	return func(yield func(Name) bool) {
		for rank := 0; rank < g.size && yield(g.Name(rank)); rank++ {
			continue
		}
	}
}

// Among yields the members that are keys of m, with their ranks, in no particular order. It walks the smaller of the two.
func Among[V any](g Group, m map[Name]V) iter.Seq2[int, V] {
	return func(yield func(int, V) bool) {
		if g.size < len(m) {
			for rank := range g.size {
				if value, found := m[g.Name(rank)]; found && !yield(rank, value) {
					return
				}
			}
			return
		}
		for name, value := range m {
			if rank, member := g.Rank(name); member && !yield(rank, value) {
				return
			}
		}
	}
}

// ByJob files values under the jobs of their groups' members. So an event of one job costs nothing for all the others.
type ByJob[T comparable] map[uint64]map[T]bool

// Add files value under each job of g.
func (x ByJob[T]) Add(g Group, value T) {
	for name := range g.sample() {
		if x[name.Job] == nil {
			x[name.Job] = map[T]bool{}
		}
		x[name.Job][value] = true
	}
}

// Remove undoes Add.
func (x ByJob[T]) Remove(g Group, value T) {
	for name := range g.sample() {
		delete(x[name.Job], value)
		if len(x[name.Job]) == 0 {
			delete(x, name.Job)
		}
	}
}

// sample yields at least one member of each job.
func (g Group) sample() iter.Seq[Name] {
	if g.list == nil {
		return Range(g.first, min(g.size, 1)).All()
	}
	return g.All()
}
