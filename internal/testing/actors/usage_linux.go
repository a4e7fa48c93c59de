package actors

import (
	"os"
	"runtime"
	"runtime/debug"
	"strings"
)

// Usage is what a process holds, and could leak.
type Usage struct {
	Descriptors int
	Mappings    int // of shared memory
	Goroutines  int // in this module's code
	Workers     int // goroutines without a call, of which a server keeps some
}

func (p *player) Usage(_ None, u *Usage) error {
	descriptors, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return err
	}
	maps, err := os.ReadFile("/proc/self/maps")
	u.Descriptors, u.Mappings = len(descriptors), strings.Count(string(maps), " rw-s ")+strings.Count(string(maps), " r--s ")
	stacks := make([]byte, 1<<20)
	for stack := range strings.SplitSeq(string(stacks[:runtime.Stack(stacks, true)]), "\n\n") {
		// One from a WaitGroup shows none of its own code until it has started.
		ours := strings.Contains(stack, "volley/volley") || strings.Contains(stack, "sync.(*WaitGroup).Go")
		switch {
		case !ours || strings.Contains(stack, "net/rpc."):
		case strings.Contains(stack, "(*workers).run") && !strings.Contains(stack, "(*player)"):
			u.Workers++
		default:
			u.Goroutines++
		}
	}
	return err
}

// Heap returns the garbage to the system first. It includes stacks.
func (p *player) Heap(_ None, bytes *int) error {
	runtime.GC() // a sync.Pool outlasts one collection
	debug.FreeOSMemory()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	*bytes = int(stats.HeapAlloc + stats.StackInuse)
	return nil
}
