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
	Suspect   bool // a path from it has lately gone unanswered, and none is known to work
	MTU       int
	Bandwidth int // in Mbit/s
}

func (p Port) String() string {
	if len(p.GIDs) == 0 {
		return p.Name + " down"
	}
	return fmt.Sprintf("%s in partition %#04x at %v", p.Name, p.PKey, p.GIDs)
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

// IsBestPKey reports whether an entry of a port's table makes it a full member of the wanted partition, or for 0 of any. Two limited
// members cannot talk.
func IsBestPKey(entry, wanted uint16) bool {
	return entry > fullMember && (wanted == 0 || entry == wanted|fullMember)
}

// FindPKey returns the first of the best entries of a port's table, or else that of a limited member.
func FindPKey(table []uint16, wanted uint16) (int, error) {
	if i := slices.IndexFunc(table, func(k uint16) bool { return IsBestPKey(k, wanted) }); i >= 0 {
		return i, nil
	}
	if i := slices.IndexFunc(table, func(k uint16) bool { return wanted == 0 || k == wanted&^fullMember }); i >= 0 {
		return i, nil
	}
	known := slices.DeleteFunc(slices.Clone(table), func(k uint16) bool { return k&^fullMember == 0 })
	return 0, fmt.Errorf("verbs_pkey is %#04x, but its partitions are %#04x", wanted, known)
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
func ValidMTU(bytes int) bool { return bytes >= MinMTU && bytes <= MaxMTU && bytes&(bytes-1) == 0 }

// ParseTrafficClass returns the class for all of a port's traffic from the text of its file tc/N/traffic_class in sysfs, which
// NVIDIA's driver has, or of default_roce_tos in configfs. Rules for single addresses are left to the driver.
func ParseTrafficClass(text string) (class int, set bool) {
	line, _, _ := strings.Cut(text, "\n")
	n, err := strconv.ParseUint(strings.TrimPrefix(line, "Global tclass="), 10, 8)
	return int(n), err == nil
}

// Nearest orders ports by their remoteness, and returns how many to use as rails: at most most, and only the nearest. Ranks
// begin at different ones of those, so that a host's adapters share its load.
func Nearest[P any](ports []P, remoteness func(P) int, rank, most int) (rails int) {
	slices.SortStableFunc(ports, func(a, b P) int { return remoteness(a) - remoteness(b) })
	near := 1
	for near < len(ports) && remoteness(ports[near]) == remoteness(ports[0]) {
		near++
	}
	rails = min(near, most)
	first := rank * rails % near
	copy(ports, slices.Concat(ports[first:near], ports[:first]))
	return rails
}
