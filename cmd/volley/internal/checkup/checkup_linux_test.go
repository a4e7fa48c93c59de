package checkup

import (
	"io/fs"
	"math"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func machineWith(files map[string]string) machine {
	root := fstest.MapFS{}
	for name, text := range files {
		root[name] = &fstest.MapFile{Data: []byte(text + "\n")}
	}
	return machine{root}
}

func TestCPUQuota(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"4, with no quota": {
			"proc/self/cgroup": "1:cpu:/\n0::/a", "sys/fs/cgroup/a/cpu.max": "max 100000",
			"sys/fs/cgroup/cpu/cpu.cfs_quota_us": "-1", "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000",
		},
		"4, with a quota of 1.5": {
			"proc/self/cgroup": "0::/a/b", "sys/fs/cgroup/a/b/cpu.max": "300000 100000", "sys/fs/cgroup/a/cpu.max": "75000 50000",
		},
		"4, with a quota of 0.5": { // a container sees its own group as the root
			"proc/self/cgroup":                   "3:cpuset:/x\n2:cpu,cpuacct:/docker/abc",
			"sys/fs/cgroup/cpu/cpu.cfs_quota_us": "50000", "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000",
		},
	} {
		f := machineWith(files).cpus(4)
		assert.Equal(t, want, f.State)
		assert.Equal(t, want == "4, with no quota", f.Advice == "", want)
	}
}

func FuzzCPUQuota(f *testing.F) {
	f.Add("0::/../a\n1:cpu:/", "1 2")
	f.Fuzz(func(t *testing.T, groups, limit string) {
		assert.Positive(t, machineWith(map[string]string{"proc/self/cgroup": groups, "sys/fs/cgroup/cpu.max": limit}).cpuQuota())
	})
}

func TestARefusalOfCrossMemoryAccessNamesItsCause(t *testing.T) {
	find := func(scope string, asStranger, asPtracer error) Finding {
		return machineWith(map[string]string{"proc/sys/kernel/yama/ptrace_scope": scope}).crossMemory(func(named bool) error {
			return map[bool]error{false: asStranger, true: asPtracer}[named]
		})
	}
	assert.Equal(t, Finding{Name: "cross-memory access", State: "allowed"}, find("1", nil, nil))
	assert.Contains(t, find("1", unix.EPERM, nil).State, "volley run")
	assert.Empty(t, find("1", unix.EPERM, nil).Advice)
	assert.Contains(t, find("2", unix.EPERM, unix.EPERM).Advice, "ptrace_scope is 2")
	for _, scope := range []string{"", "0", "1"} {
		assert.Contains(t, find(scope, unix.EPERM, unix.EPERM).Advice, "seccomp")
	}
}

func TestLockedMemoryMattersOnlyToRDMA(t *testing.T) {
	assert.Contains(t, lockedMemory(64<<10, true).Advice, "ulimit -l")
	assert.Empty(t, lockedMemory(64<<10, false).Advice)
	assert.Empty(t, lockedMemory(math.MaxInt, true).Advice)
}

func TestRDMAPorts(t *testing.T) {
	const roce, ib = "sys/class/infiniband/mlx5_0/ports/1/", "sys/class/infiniband/mlx5_1/ports/1/"
	m := machineWith(map[string]string{
		"sys/class/infiniband_verbs/uverbs0/ibdev": "mlx5_1", "sys/class/infiniband_verbs/uverbs1/ibdev": "mlx5_0",
		roce + "state": "4: ACTIVE", roce + "link_layer": "Ethernet", roce + "rate": "100 Gb/sec (4X EDR)",
		roce + "gids/0": "0000:0000:0000:0000:0000:0000:0000:0000", roce + "gids/1": "0000:0000:0000:0000:0000:ffff:c000:0201",
		roce + "gid_attrs/types/1": "RoCE v2", roce + "gid_attrs/ndevs/1": "eth2",
		ib + "state": "2: INIT", ib + "link_layer": "InfiniBand", ib + "rate": "200 Gb/sec (4X HDR)",
		ib + "gids/0": "fe80:0000:0000:0000:0002:0000:0000:0001", ib + "gids/1": "fe80:0000:0000:0000:0000:0000:0000:0000",
	})
	ports := m.rdmaPorts(func(string) error { return nil })
	require.Len(t, ports, 2)
	assert.Equal(t, Finding{
		Name: "RDMA port mlx5_0:1", State: "active, Ethernet, 100 Gb/sec (4X EDR)", Details: []string{"GID 1: 192.0.2.1 (RoCE v2, eth2)"},
	}, ports[0])
	assert.Equal(t, []string{"GID 0: fe80::2:0:0:1"}, ports[1].Details)
	assert.Contains(t, ports[1].Advice, "subnet manager")
	assert.Contains(t, m.rdmaPorts(func(string) error { return fs.ErrPermission })[0].Advice, "/dev/infiniband/uverbs1: permission denied")
}
