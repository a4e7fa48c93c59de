package inet

import (
	"io/fs"
	"math"
	"os"
	"strconv"
	"strings"

	"github.com/volley/volley/internal/sys"
)

// A speed is that of an interface's link, in units of 100 Mbit/s. Zero is unknown, and counts as the slowest.
type speed uint16

const (
	speedUnit = 100 // Mbit/s

	// nominalSpeed is what a veth reports, whatever carries its packets.
	nominalSpeed speed = 10_000 / speedUnit
	// containerSpeed is assumed for a veth: above a management network, and below any adapter that is meant for data.
	containerSpeed speed = 2_000 / speedUnit

	deepestNesting = 8 // of devices, which the kernel limits likewise
)

func (s speed) String() string {
	if s == 0 {
		return "unknown"
	}
	return strconv.Itoa(int(s)*speedUnit) + " Mbit/s"
}

// netClass has a directory for each interface on Linux. Elsewhere it is missing, and all speeds are unknown.
var netClass = os.DirFS("/sys/class/net")

// speedOf returns how fast an interface can carry data to other hosts.
func speedOf(class fs.FS, device string) speed {
	if isVeth(class, device) {
		return containerSpeed
	}
	return adapterSpeed(class, device, deepestNesting)
}

// adapterSpeed looks through bridges and VLANs, since a bridge reports its fastest port even if that leads to a container. A bond
// reports the sum of its active members.
func adapterSpeed(class fs.FS, device string, depth int) (fastest speed) {
	if isVeth(class, device) || isTunnel(class, device) {
		return 0
	}
	lowers := lowersOf(class, device)
	if lowers == nil || has(class, device, "device") || has(class, device, "bonding") {
		fastest = reportedSpeed(class, device)
	}
	if fastest > 0 || depth == 0 {
		return fastest
	}
	for _, lower := range lowers {
		fastest = max(fastest, adapterSpeed(class, lower, depth-1))
	}
	return fastest
}

// isVeth reports whether a device has no hardware under it, and the speed that a veth makes up.
func isVeth(class fs.FS, device string) bool {
	return !has(class, device, "device") && !isTunnel(class, device) && lowersOf(class, device) == nil && reportedSpeed(class, device) == nominalSpeed
}

// isTunnel is true of a tun or tap device. Its speed is made up too, and depends on the kernel's version.
func isTunnel(class fs.FS, device string) bool { return has(class, device, "tun_flags") }

func lowersOf(class fs.FS, device string) (lowers []string) {
	entries, _ := fs.ReadDir(class, device) // a device that has gone has none
	for _, entry := range entries {
		if lower, found := strings.CutPrefix(entry.Name(), "lower_"); found {
			lowers = append(lowers, lower)
		}
	}
	return lowers
}

func has(class fs.FS, device, attribute string) bool {
	_, err := fs.Stat(class, device+"/"+attribute)
	return err == nil
}

func reportedSpeed(class fs.FS, device string) speed {
	return parseSpeed(sys.ReadText(class, device, "speed")) // which is empty if the driver reports none
}

// parseSpeed reads a number of Mbit/s. The kernel writes an unknown speed as -1, and old ones as 4294967295.
func parseSpeed(text string) speed {
	mbits, err := strconv.ParseInt(strings.TrimSpace(text), 10, 32)
	if err != nil || mbits <= 0 {
		return 0
	}
	return speed(min((mbits+speedUnit-1)/speedUnit, math.MaxUint16))
}
