package plan

import (
	"cmp"
	"slices"
)

// An End is a port, by its place in its process's list, and the GID that it uses.
type End struct {
	Port int
	GID  GID
}

// A Path joins a port of the process with the lower name to one of the other.
type Path struct {
	Lower, Higher End
	Suspects      int // how many of its ports are
	affinity      int
	alike         bool // its ports have one name
}

// Paths are all that two processes could use, best first.
type Paths []Path

// Between returns the paths between two lists of ports, each with its nearest first. Both processes get the same answer, because both
// put the lower name's ports first.
func Between(lower, higher []Port) (paths Paths) {
	for i, a := range lower {
		for j, b := range higher {
			best := Path{Lower: End{Port: i}, Higher: End{Port: j}, Suspects: count(a.Suspect, b.Suspect), alike: a.Name == b.Name}
			for _, x := range a.GIDs {
				for _, y := range b.GIDs {
					if score := affinity(x, y); score > best.affinity {
						best.Lower.GID, best.Higher.GID, best.affinity = x, y, score
					}
				}
			}
			if best.affinity > 0 && sharePartition(a.PKey, b.PKey) {
				paths = append(paths, best)
			}
		}
	}
	farther := func(p Path) int { return max(p.Lower.Port, p.Higher.Port) }
	slices.SortStableFunc(paths, func(a, b Path) int {
		return cmp.Or(a.Suspects-b.Suspects, b.affinity-a.affinity, farther(a)-farther(b))
	})
	return paths
}

func count(conditions ...bool) (n int) {
	for _, holds := range conditions {
		if holds {
			n++
		}
	}
	return n
}

// Shared returns how many ports two paths have in common.
func (p Path) Shared(other Path) int {
	return count(p.Lower.Port == other.Lower.Port, p.Higher.Port == other.Higher.Port)
}

// Rails returns the best paths that have no port in common.
func (paths Paths) Rails() (rails Paths) {
	for _, p := range paths {
		if !slices.ContainsFunc(rails, func(q Path) bool { return p.Shared(q) > 0 }) {
			rails = append(rails, p)
		}
	}
	return rails
}

// MostTries bounds the paths that one attempt to connect waits for.
const MostTries = 3

// Tries returns paths[first], and those to try if that fails. Either of its ports may be the cause, or they may be on different
// networks. So the next have other ports, and those of one name, since hosts tend to be wired alike.
func (paths Paths) Tries(first int) Paths {
	tried, others := paths[first], slices.Delete(slices.Clone(paths), first, first+1)
	slices.SortStableFunc(others, func(a, b Path) int {
		return cmp.Or(a.Suspects-b.Suspects, a.Shared(tried)-b.Shared(tried), count(b.alike)-count(a.alike))
	})
	return append(Paths{tried}, others[:min(len(others), MostTries-1)]...)
}
