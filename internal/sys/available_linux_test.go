package sys

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
)

func tree(files map[string]string) fstest.MapFS {
	root := fstest.MapFS{"proc/meminfo": {Data: []byte("MemFree: 1 kB\nMemAvailable:   3 kB\nSwapFree: 1 kB\n")}}
	for name, text := range files {
		root[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return root
}

func TestAvailableIsTheTightestLimit(t *testing.T) {
	for want, files := range map[uint64]map[string]string{
		4096: nil,
		700: {
			"proc/self/cgroup": "0::/job/step\n", "sys/fs/cgroup/job/step/memory.max": "max\n",
			"sys/fs/cgroup/job/memory.max": "1000\n", "sys/fs/cgroup/job/memory.current": "600\n",
			"sys/fs/cgroup/job/memory.stat": "anon 300\ninactive_file 200\nactive_file 100\n",
		},
		0: {
			"proc/self/cgroup":                           "3:cpu:/\n2:memory:/unseen\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "1000\n", "sys/fs/cgroup/memory/memory.usage_in_bytes": "1001\n",
		},
	} {
		assert.Equal(t, want, available(tree(files)))
	}
	assert.Positive(t, Available())
}

func FuzzAvailable(f *testing.F) {
	f.Add("0::/../a\n", "12", "active_file 3")
	f.Fuzz(func(t *testing.T, groups, limit, stat string) {
		root := tree(map[string]string{"proc/self/cgroup": groups, "sys/fs/cgroup/memory.max": limit, "sys/fs/cgroup/memory.stat": stat})
		assert.LessOrEqual(t, available(root), uint64(4096))
	})
}
