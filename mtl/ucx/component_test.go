//go:build ucx && linux && cgo

package ucx

import (
	"log/slog"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/cgo/ucp"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/mtl"
)

// asked is a job on one host that asks for UCX, with parameters as name=value.
func asked(t *testing.T, settings ...string) mtl.Config {
	var given []param.Setting
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		given = append(given, param.Setting{Name: name, Value: value})
	}
	params, unknown, err := param.Resolve(given...)
	require.NoError(t, err)
	require.Empty(t, unknown)
	return mtl.Config{Peers: 2, Params: params, Logger: slog.New(slog.DiscardHandler), Asked: true, Ops: 1024}
}

func adapter(name, vendor, state string) fstest.MapFS {
	sysfs := fstest.MapFS{name + "/ports/1/state": {Data: []byte(state + "\n")}}
	if vendor != "" {
		sysfs[name+"/device/vendor"] = &fstest.MapFile{Data: []byte(vendor + "\n")}
	}
	return sysfs
}

var connectX = adapter("mlx5_9", "0x15b3", "4: ACTIVE")

func TestPriorityNeedsHardware(t *testing.T) {
	t.Setenv("UCX_NET_DEVICES", "")
	for name, c := range map[string]struct {
		sysfs   fstest.MapFS
		devices string
		want    int
	}{
		"no device":      {nil, "", mtl.PrioritySoftware},
		"soft-RoCE":      {adapter("rxe0", "", "4: ACTIVE"), "", mtl.PrioritySoftware},
		"another vendor": {adapter("hfi1_0", "0x8086", "4: ACTIVE"), "", mtl.PrioritySoftware},
		"port down":      {adapter("mlx5_9", "0x15b3", "1: DOWN"), "", mtl.PrioritySoftware},
		"left out":       {connectX, "eth0", mtl.PrioritySoftware},
		"active":         {connectX, "", mtl.PriorityHardware},
		"all":            {connectX, "all", mtl.PriorityHardware},
		"named":          {connectX, "eth0, mlx5_9:1", mtl.PriorityHardware},
	} {
		assert.Equal(t, c.want, priority(c.sysfs, asked(t, "ucx_devices="+c.devices).Params), name)
	}
}

func TestUnaskedItOpensOnlyForHardware(t *testing.T) {
	config := asked(t, "ucx_devices=lo")
	config.Asked = false
	_, err := open(connectX, config)
	assert.ErrorContains(t, err, "one host")
	config.Distributed = true
	_, err = open(connectX, config)
	assert.ErrorContains(t, err, "drives none")
}

func TestOneHostKeepsToLoopback(t *testing.T) {
	t.Setenv("UCX_NET_DEVICES", "")
	config := asked(t, "ucx_tls= TCP , sm")
	assert.Subset(t, settings(sys.RDMADevices, config), map[string]string{"NET_DEVICES": "lo", "TLS": "tcp,sm"})
	config.Distributed = true
	assert.NotContains(t, settings(sys.RDMADevices, config), "NET_DEVICES")
	assert.Equal(t, "eth7", settings(sys.RDMADevices, asked(t, "ucx_devices=eth7"))["NET_DEVICES"])
}

func TestSharedMemoryIsUsedOnlyIfListed(t *testing.T) {
	for list, want := range map[string]bool{"": false, "all": false, "^cma": false, "^sm": false, "^sysv": false, "sm": true, "tcp,posix": true} {
		t.Setenv("UCX_TLS", list)
		for _, config := range []mtl.Config{asked(t), asked(t, "ucx_tls="+list)} {
			worker, err := ucp.Open(settings(sys.RDMADevices, config), config.Peers, config.Ops)
			require.NoError(t, err, list)
			assert.Equal(t, want, regexp.MustCompile("posix/|sysv/").MatchString(worker.Info()), "%q: %s", list, worker.Info())
			worker.Close()
		}
	}
}

func TestAnUnknownTransportIsNamed(t *testing.T) {
	_, err := Component.Open(asked(t, "ucx_tls=pigeon"))
	assert.ErrorContains(t, err, "pigeon")
}

func TestAnUnreachablePeerNamesTheTransports(t *testing.T) {
	var ends [2]mtl.Transport
	for i := range ends {
		var err error
		ends[i], err = Component.Open(asked(t, "ucx_tls=^tcp", "ucx_devices=lo"))
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, ends[i].Close()) })
	}
	_, err := ends[0].Connect(ends[1].Address())
	assert.ErrorContains(t, err, "with the transports ^tcp,sm and the devices lo")
}

func loaded(t *testing.T) bool {
	maps, err := os.ReadFile("/proc/self/maps")
	require.NoError(t, err)
	return strings.Contains(string(maps), "/libuc")
}

var nowhere *int

func TestLoadingIsLateAndLeavesNoTrace(t *testing.T) {
	const fresh = "FRESH_PROCESS"
	if os.Getenv(fresh) == "" {
		again := exec.Command(os.Args[0], "-test.run", t.Name())
		again.Env = append(os.Environ(), fresh+"=1")
		output, err := again.CombinedOutput()
		require.NoError(t, err, "%s", output)
		assert.NotContains(t, string(output), "UCX", "it has nothing to warn of")
		return
	}
	environ := os.Environ()
	Component.Priority(param.Values{})
	require.False(t, loaded(t))
	for _, tls := range []string{"sm", "tcp"} {
		transport, err := Component.Open(asked(t, "ucx_tls="+tls, "ucx_devices=lo"))
		require.NoError(t, err)
		require.True(t, loaded(t))
		assert.Panics(t, func() { *nowhere = 1 })
		require.NoError(t, transport.Close())
	}
	assert.Equal(t, environ, os.Environ())
}
