package sys

import (
	"io/fs"
	"slices"
	"strconv"
	"strings"
)

// Remoteness ranks a device by how far it is from the CPUs that this process may run on: 0 if all of them are local to
// it, 1 if some are or nothing is known, 2 if none is. dir is the device's directory in sysfs, which has local_cpulist.
func Remoteness(sysfs fs.FS, dir string) int {
	return remoteness(parseCPUList(ReadText(sysfs, dir, "local_cpulist")), allowedCPUs())
}

func remoteness(local []cpuRange, allowed []int) int {
	near := 0
	for _, cpu := range allowed {
		if slices.ContainsFunc(local, func(r cpuRange) bool { return r.first <= cpu && cpu <= r.last }) {
			near++
		}
	}
	switch {
	case len(local) == 0 || len(allowed) == 0:
		return 1
	case near == len(allowed):
		return 0
	case near == 0:
		return 2
	}
	return 1
}

type cpuRange struct{ first, last int }

// parseCPUList reads the list format of cpuset(7), such as "0-3,8". It returns nil for anything else.
func parseCPUList(text string) (ranges []cpuRange) {
	for item := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, errFirst := strconv.ParseUint(from, 10, 31)
		last, errLast := strconv.ParseUint(to, 10, 31)
		if errFirst != nil || errLast != nil || first > last {
			return nil
		}
		ranges = append(ranges, cpuRange{int(first), int(last)})
	}
	return ranges
}
