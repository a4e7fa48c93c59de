package testenv

import (
	"fmt"
	"io/fs"
	"testing/fstest"
)

// CPUFiles returns what /sys/devices/system/cpu holds on a made-up machine, given where each CPU is. A core has its own
// L1 and L2 caches, and a NUMA node its own L3. A list of CPUs is stood in for by the number of the part that they make.
func CPUFiles(cpus int, where func(cpu int) (core, node, socket int)) fs.FS {
	files := fstest.MapFS{}
	for cpu := range cpus {
		write := func(name string, value int) {
			files[fmt.Sprintf("cpu%d/%s", cpu, name)] = &fstest.MapFile{Data: fmt.Appendln(nil, value)}
		}
		core, node, socket := where(cpu)
		write("topology/thread_siblings_list", core)
		write("topology/physical_package_id", socket)
		write(fmt.Sprint("node", node), 0)
		for index, cache := range [][2]int{{1, core}, {1, core}, {2, core}, {3, node}} {
			write(fmt.Sprintf("cache/index%d/level", index), cache[0])
			write(fmt.Sprintf("cache/index%d/shared_cpu_list", index), cache[1])
		}
	}
	return files
}
