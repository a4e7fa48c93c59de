package checkup

import (
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Run examines this machine, as this process sees it. The program's main must call RunProbeIfAsked.
func Run() []Finding {
	m := machine{os.DirFS("/")}
	var locked unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_MEMLOCK, &locked) // cannot fail
	ports := m.rdmaPorts(func(device string) error { return unix.Access("/"+device, unix.R_OK|unix.W_OK) })
	findings := []Finding{m.cpus(runtime.NumCPU()), m.crossMemory(probeCrossMemory()), lockedMemory(locked.Cur, len(ports) > 0)}
	if len(ports) == 0 {
		ports = []Finding{{Name: "RDMA ports", State: "none"}}
	}
	return append(findings, ports...)
}

// A machine is the root of its files.
type machine struct{ fs.FS }

// read returns "" for a file that is missing, or that the kernel will not show.
func (m machine) read(name ...string) string {
	text, _ := fs.ReadFile(m, path.Join(name...))
	return strings.TrimSpace(string(text))
}

func (m machine) cpus(usable int) Finding {
	f := Finding{Name: "CPUs", State: fmt.Sprintf("%d, with no quota", usable)}
	quota := m.cpuQuota()
	if !math.IsInf(quota, 1) {
		f.State = fmt.Sprintf("%d, with a quota of %.3g", usable, quota)
	}
	if quota < float64(usable) {
		f.Advice = "Ranks that spin past the quota are all stopped for the rest of its period. " +
			"Give the container whole CPUs of its own, or set wait=park."
	}
	return f
}

// cpuQuota returns the least number of CPUs that this process's cgroup, or one above it, may use.
func (m machine) cpuQuota() float64 {
	least := math.Inf(1)
	for line := range strings.Lines(m.read("proc/self/cgroup")) {
		_, line, _ = strings.Cut(strings.TrimSpace(line), ":")
		controllers, group, _ := strings.Cut(line, ":")
		root, limit := "sys/fs/cgroup", func(dir string) string { return m.read(dir, "cpu.max") }
		if strings.Contains(","+controllers+",", ",cpu,") { // version 1
			root, limit = root+"/cpu", func(dir string) string {
				return m.read(dir, "cpu.cfs_quota_us") + " " + m.read(dir, "cpu.cfs_period_us")
			}
		} else if controllers != "" {
			continue
		}
		for dir := path.Join(root, group); strings.HasPrefix(dir, root); dir = path.Dir(dir) {
			var quota, period int
			if _, err := fmt.Sscan(limit(dir), &quota, &period); err == nil && quota > 0 && period > 0 {
				least = min(least, float64(quota)/float64(period))
			}
		}
	}
	return least
}

func (m machine) crossMemory(refusal error) Finding {
	f := Finding{Name: "cross-memory access", State: "allowed"}
	if refusal == nil {
		return f
	}
	f.State = "refused: " + refusal.Error()
	cause := "A seccomp filter, as in some containers, or a security module may forbid process_vm_readv."
	if scope := m.read("proc/sys/kernel/yama/ptrace_scope"); scope != "" && scope != "0" {
		cause = "kernel.yama.ptrace_scope is " + scope + ", and only 0 allows it."
	}
	f.Advice = cause + " Long messages on this host then take two copies, unless their buffers come from Alloc."
	return f
}

func lockedMemory(limit uint64, hasRDMA bool) Finding {
	if limit == unix.RLIM_INFINITY {
		return Finding{Name: "locked memory", State: "unlimited"}
	}
	f := Finding{Name: "locked memory", State: strconv.FormatUint(limit>>10, 10) + " KiB"}
	if !hasRDMA {
		f.State += ", which matters only to RDMA"
		return f
	}
	f.Advice = "RDMA uses fewer buffers and more copies under a limit, unless the process is privileged. " +
		"Lift it with `ulimit -l unlimited`, memlock in limits.conf, or LimitMEMLOCK=infinity for a service."
	return f
}
