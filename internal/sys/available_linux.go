package sys

import (
	"io/fs"
	"os"
	"strconv"
	"strings"
)

// Available estimates how many more bytes this process can use before the kernel kills one for it.
func Available() uint64 { return min(Memory(), available(os.DirFS("/"))) }

// A controller names the files of one version of the memory cgroup.
type controller struct {
	limit, usage string
	cache        [2]string // in memory.stat: what the kernel would drop first
}

// controllers are filed under their names in /proc/self/cgroup.
var controllers = map[string]controller{
	"":       {"memory.max", "memory.current", [2]string{"active_file", "inactive_file"}},
	"memory": {"memory.limit_in_bytes", "memory.usage_in_bytes", [2]string{"total_active_file", "total_inactive_file"}},
}

func available(root fs.FS) uint64 {
	least := ^uint64(0)
	if info := ReadText(root, "proc/meminfo"); info != "" {
		least = (figure(info, "MemAvailable:") + figure(info, "SwapFree:")) << 10
	}
	for name, c := range controllers {
		for _, dir := range Cgroups(root, name) {
			if limit, err := strconv.ParseUint(ReadText(root, dir, c.limit), 10, 64); err == nil {
				used, _ := strconv.ParseUint(ReadText(root, dir, c.usage), 10, 64)
				stat := ReadText(root, dir, "memory.stat")
				used -= min(used, figure(stat, c.cache[0])+figure(stat, c.cache[1]))
				least = min(least, limit-min(limit, used))
			}
		}
	}
	return least
}

// figure returns the number that follows name on a line of text, or 0.
func figure(text, name string) uint64 {
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == name {
			n, _ := strconv.ParseUint(words[1], 10, 64)
			return n
		}
	}
	return 0
}
