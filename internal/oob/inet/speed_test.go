package inet

import (
	"strconv"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSpeeds(t *testing.T) {
	devices := map[string]struct {
		reported, entries string
		mbits             int
	}{
		"eth0":    {"1000", "device", 1000},
		"eth1":    {"10000", "device", 10_000},
		"eth2":    {"10000", "device", 10_000},
		"ib0":     {"100000", "device", 100_000},
		"virtio":  {"-1", "device", 0},
		"old":     {"4294967295", "device", 0},
		"wlan0":   {"", "device", 0},
		"netvsc":  {"-1", "device lower_eth1", 10_000},
		"bond0":   {"20000", "bonding lower_eth1 lower_eth2", 20_000},
		"bond0.7": {"20000", "lower_bond0", 20_000},
		"br0":     {"10000", "lower_eth0 lower_veth0 lower_tun0", 1000},
		"docker0": {"10000", "lower_veth0", 0},
		"veth0":   {"10000", "", 2000},
		"tun0":    {"10000", "tun_flags", 0},
		"tun1":    {"10", "tun_flags", 0}, // on an older kernel
		"virbr0":  {"10", "lower_tun1", 0},
		"macvlan": {"25000", "", 25_000}, // in a container, which cannot see the adapter
		"loop":    {"", "lower_loop", 0},
	}
	class := fstest.MapFS{}
	for name, d := range devices {
		class[name+"/speed"] = &fstest.MapFile{Data: []byte(d.reported + "\n")}
		for entry := range strings.FieldsSeq(d.entries) {
			class[name+"/"+entry] = &fstest.MapFile{}
		}
	}
	for name, d := range devices {
		assert.Equal(t, d.mbits, int(speedOf(class, name))*speedUnit, name)
	}
	assert.Zero(t, speedOf(class, "absent"))
}

func FuzzSpeed(f *testing.F) {
	for _, text := range []string{"10\n", "400000\n", "-1\n", "2147483647", ""} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		s := parseSpeed(text)
		require.Equal(t, s, parseSpeed(strconv.Itoa(int(s)*speedUnit)))
		require.False(t, s > 0 && strings.Contains(text, "-"))
	})
}
