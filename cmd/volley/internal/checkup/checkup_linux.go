package checkup

import (
	"fmt"
	"io/fs"
	"math"
	"os"
	"runtime"
	"strconv"

	"github.com/volley/volley/internal/sys"
)

// Run examines this machine, as this process sees it. The program's main must call RunProbeIfAsked.
func Run() []Finding {
	m := machine{os.DirFS("/")}
	ports := m.rdmaPorts(func(device string) error { return sys.MayReadWrite("/" + device) })
	findings := []Finding{m.cpus(runtime.NumCPU()), m.crossMemory(probeCrossMemory), lockedMemory(sys.LockLimit(), len(ports) > 0)}
	if len(ports) == 0 {
		ports = []Finding{{Name: "RDMA ports", State: "none"}}
	}
	return append(findings, ports...)
}

// A machine is examined through its root file system.
type machine struct{ fs.FS }

func (m machine) read(name ...string) string { return sys.ReadText(m, name...) }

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
	lowerTo := func(limit string) {
		var quota, period int
		if _, err := fmt.Sscan(limit, &quota, &period); err == nil && quota > 0 && period > 0 {
			least = min(least, float64(quota)/float64(period))
		}
	}
	for _, dir := range sys.Cgroups(m, "") {
		lowerTo(m.read(dir, "cpu.max"))
	}
	for _, dir := range sys.Cgroups(m, "cpu") {
		lowerTo(m.read(dir, "cpu.cfs_quota_us") + " " + m.read(dir, "cpu.cfs_period_us"))
	}
	return least
}

func (m machine) crossMemory(probe func(asPtracer bool) error) Finding {
	const twoCopies = "take two copies, unless their buffers come from Alloc."
	f := Finding{Name: "cross-memory access", State: "allowed"}
	if probe(false) == nil {
		return f
	}
	refusal := probe(true)
	if refusal == nil {
		f.State = "allowed among the ranks of one `volley run`"
		f.Details = []string{"kernel.yama.ptrace_scope is 1. Between other processes, such as the ranks of another launcher,", "long messages " + twoCopies}
		return f
	}
	f.State = "refused: " + refusal.Error()
	cause := "A seccomp filter, as in some containers, or a security module may forbid process_vm_readv."
	if scope := m.read("proc/sys/kernel/yama/ptrace_scope"); scope == "2" || scope == "3" {
		cause = "kernel.yama.ptrace_scope is " + scope + ", and only 0 and 1 allow it."
	}
	f.Advice = cause + " Long messages on this host then " + twoCopies
	return f
}

func lockedMemory(limit int, hasRDMA bool) Finding {
	if limit == math.MaxInt {
		return Finding{Name: "locked memory", State: "unlimited"}
	}
	f := Finding{Name: "locked memory", State: strconv.Itoa(limit>>10) + " KiB"}
	if !hasRDMA {
		f.State += ", which matters only to RDMA"
		return f
	}
	f.Advice = "RDMA uses fewer buffers and more copies under a limit, unless the process is privileged. " +
		"Lift it with `ulimit -l unlimited`, memlock in limits.conf, or LimitMEMLOCK=infinity for a service."
	return f
}
