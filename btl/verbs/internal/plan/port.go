// Package plan makes the verbs transport's decisions that need no device: which ports and GIDs
// two processes join, and what fits the limits of a device and of the process.
package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A Port is what a process tells its peers about one of its ports.
type Port struct {
	Name      string // such as mlx5_0:1
	GIDs      []GID  // none while it cannot be used
	LID       uint16
	PKey      uint16
	NeedsGRH  bool // an InfiniBand port that cannot be addressed by LID alone
	MTU       int
	Bandwidth int // in Mbit/s
}

func (p Port) String() string {
	if len(p.GIDs) == 0 {
		return p.Name + " down"
	}
	return fmt.Sprintf("%s in partition %#04x at %v", p.Name, p.PKey, p.GIDs)
}

// An End is a port, by its place in its process's list, and the GID that it uses.
type End struct {
	Port int
	GID  GID
}

// A Path joins a port of the process with the lower name to one of the other.
type Path struct {
	Lower, Higher End
	affinity      int
}

// Pair returns the paths between two processes, at most one for each port. Both get the same
// answer, because both put the lower name's ports first.
func Pair(lower, higher []Port) (paths []Path) {
	var possible []Path
	for i, a := range lower {
		for j, b := range higher {
			best := Path{Lower: End{Port: i}, Higher: End{Port: j}}
			for _, x := range a.GIDs {
				for _, y := range b.GIDs {
					if score := affinity(x, y); score > best.affinity {
						best.Lower.GID, best.Higher.GID, best.affinity = x, y, score
					}
				}
			}
			if best.affinity > 0 && sharePartition(a.PKey, b.PKey) {
				possible = append(possible, best)
			}
		}
	}
	// Hosts tend to be wired alike, so among equal paths prefer ports at the same index.
	skew := func(p Path) int { return max(p.Lower.Port-p.Higher.Port, p.Higher.Port-p.Lower.Port) }
	slices.SortStableFunc(possible, func(a, b Path) int { return cmp.Or(b.affinity-a.affinity, skew(a)-skew(b)) })
	for _, p := range possible {
		if !slices.ContainsFunc(paths, func(q Path) bool { return q.Lower.Port == p.Lower.Port || q.Higher.Port == p.Higher.Port }) {
			paths = append(paths, p)
		}
	}
	return paths
}

// fullMember is the bit of a partition key that lets it talk to limited members.
const fullMember = 0x8000

func sharePartition(a, b uint16) bool { return (a^b)&^fullMember == 0 && (a|b)&fullMember != 0 }

// ParsePKey parses a partition key. "" is 0, which no partition has.
func ParsePKey(text string) (uint16, error) {
	key, err := strconv.ParseUint(strings.ToLower(text), 0, 16)
	if text != "" && (err != nil || key&^fullMember == 0) {
		return 0, errors.New("want a partition key, such as 0x8001")
	}
	return uint16(key), nil
}

// FindPKey returns where a port's table has a partition, as a full member if it can. For the key 0
// that is the table's first entry.
func FindPKey(table []uint16, key uint16) (int, error) {
	if key == 0 && len(table) > 0 {
		return 0, nil
	}
	for _, member := range [...]uint16{key | fullMember, key &^ fullMember} {
		if i := slices.Index(table, member); i >= 0 {
			return i, nil
		}
	}
	known := slices.DeleteFunc(slices.Clone(table), func(k uint16) bool { return k&^fullMember == 0 })
	return 0, fmt.Errorf("verbs_pkey is %#04x, but its partitions are %#04x", key, known)
}

var (
	lanesByWidth = map[uint8]int{1: 1, 2: 4, 4: 8, 8: 12, 16: 2}
	mbitsBySpeed = map[uint8]int{1: 2500, 2: 5000, 4: 10_000, 8: 10_000, 16: 14_000, 32: 25_000, 64: 50_000, 128: 100_000}
)

// Bandwidth returns the Mbit/s of a port's active_width and active_speed. A speed that it does
// not know is taken for a newer one.
func Bandwidth(width, speed uint8) int {
	return cmp.Or(lanesByWidth[width], 1) * cmp.Or(mbitsBySpeed[speed], 200_000)
}

// ValidMTU reports whether a path can have packets of so many bytes.
func ValidMTU(bytes int) bool { return bytes >= 256 && bytes <= 4096 && bytes&(bytes-1) == 0 }
