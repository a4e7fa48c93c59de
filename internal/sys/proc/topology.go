package proc

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
)

// A Level is a kind of part of a machine, under Open MPI's name for it. The zero Level is none.
type Level string

// The levels.
const (
	HWThread Level = "hwthread"
	Core     Level = "core"
	L1Cache  Level = "l1cache"
	L2Cache  Level = "l2cache"
	L3Cache  Level = "l3cache"
	NUMA     Level = "numa"
	Socket   Level = "socket"
)

// ParseLevel returns the level that has a name, or the zero Level.
func ParseLevel(name string) Level {
	level := Level(strings.ToLower(name))
	if level == "package" {
		return Socket
	}
	if slices.Contains([]Level{HWThread, Core, L1Cache, L2Cache, L3Cache, NUMA, Socket}, level) {
		return level
	}
	return ""
}

// A Topology is some of a machine's CPUs. It reads only the files that a question needs.
type Topology struct {
	CPUs  []int // in rising order
	Files fs.FS // as /sys/devices/system/cpu
}

// Groups returns the CPUs of each part of a level, in the order of their first CPUs. A core's hardware threads are
// consecutive.
func (t Topology) Groups(level Level) (groups [][]int, err error) {
	if level == HWThread {
		cores, err := t.Groups(Core)
		return slices.Collect(slices.Chunk(slices.Concat(cores...), 1)), err
	}
	groupOf := map[string]int{}
	for _, cpu := range t.CPUs {
		id, err := t.identify(level, "cpu"+strconv.Itoa(cpu))
		if err != nil {
			return nil, fmt.Errorf("cannot find the %s of CPU %d: %w", level, cpu, err)
		}
		group, seen := groupOf[id]
		if !seen {
			group = len(groups)
			groupOf[id] = group
			groups = append(groups, nil)
		}
		groups[group] = append(groups[group], cpu)
	}
	return groups, nil
}

// identify returns text that is the same for the CPUs of one part.
func (t Topology) identify(level Level, cpu string) (string, error) {
	switch level {
	case Core:
		return t.read(cpu, "topology/thread_siblings_list")
	case Socket:
		return t.read(cpu, "topology/physical_package_id")
	case NUMA:
		nodes, err := fs.Glob(t.Files, cpu+"/node[0-9]*")
		return path.Base(strings.Join(nodes, "")), err // a kernel without NUMA has none, so its CPUs are alike
	}
	for index := 0; ; index++ {
		cache := fmt.Sprintf("%s/cache/index%d", cpu, index)
		depth, err := t.read(cache, "level")
		if err != nil {
			return "", err
		}
		if level == Level("l"+depth+"cache") {
			return t.read(cache, "shared_cpu_list")
		}
	}
}

func (t Topology) read(dir, name string) (string, error) {
	text, err := fs.ReadFile(t.Files, dir+"/"+name)
	return strings.TrimSpace(string(text)), err
}
