package plan

import (
	"math"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/btl"
)

// table makes a GID table of entries such as "v2=10.0.0.1". A "-" is a gap.
func table(text string) (gids []GID) {
	for i, entry := range strings.Fields(text) {
		gid := GID{Index: uint8(i)}
		if protocol, address, used := strings.Cut(entry, "="); used {
			gid.Raw = netip.MustParseAddr(address).As16()
			gid.Protocol = map[string]Protocol{"v1": RoCEv1, "v2": RoCEv2, "ib": InfiniBand}[protocol]
		}
		gids = append(gids, gid)
	}
	return gids
}

func ports(t *testing.T, filter string, tables ...string) (all []Port) {
	f, err := ParseGIDFilter(filter)
	require.NoError(t, err)
	for _, text := range tables {
		gids, _ := f.Pick(table(text))
		all = append(all, Port{GIDs: gids, PKey: 0xffff})
	}
	return all
}

func TestGIDChoice(t *testing.T) {
	const usual = "v1=fe80::1 v2=fe80::1 v1=10.0.0.1 v2=10.0.0.1 v1=fd00::1 v2=fd00::1"
	const other = "v1=fe80::2 v2=fe80::2 - - v1=fd00::2 v2=fd00::2 v1=10.0.0.2 v2=10.0.0.2"
	for name, c := range map[string]struct {
		filter, lower, higher string
		want                  []uint8
	}{
		"other indexes":       {"", usual, other, []uint8{3, 7}},
		"IPv6 only":           {"", usual, "v2=fe80::2 v2=fd00::2", []uint8{5, 1}},
		"v1 only":             {"", usual, "v1=fe80::2 v1=10.0.0.2", []uint8{2, 1}},
		"link-local only":     {"", usual, "v1=fe80::2 v2=fe80::2", []uint8{1, 1}},
		"self-assigned":       {"", "v2=169.254.0.1 v2=10.0.0.1", "v2=169.254.0.2 v2=192.168.0.2", []uint8{1, 1}},
		"shared subnet":       {"", "v2=192.168.5.1 v2=10.0.0.1", "v2=10.0.0.2 v2=192.168.9.2", []uint8{1, 0}},
		"no shared family":    {"", "v2=10.0.0.1", "v2=fd00::2", nil},
		"no shared version":   {"", "v1=10.0.0.1", "v2=10.0.0.2", nil},
		"InfiniBand":          {"", "ib=fe80::2:1 ib=fe80::", "ib=fe80::9:9 ib=fe80::", []uint8{0, 0}},
		"InfiniBand subnets":  {"", "ib=fec0:0:0:1::1", "ib=fec0:0:0:2::1", nil},
		"InfiniBand and RoCE": {"", "ib=fe80::1", other, nil},
		"by version":          {"V1", usual, other, []uint8{2, 6}},
		"by subnet":           {" v2 ,\tfd00::/8", usual, other, []uint8{5, 5}},
		"by address":          {"fd00::1,fd00::2,v1", usual, other, []uint8{4, 4}},
		"by index":            {"1", usual, other, []uint8{1, 1}},
	} {
		var got []uint8
		for _, p := range Pair(ports(t, c.filter, c.lower), ports(t, c.filter, c.higher)) {
			got = append(got, p.Lower.GID.Index, p.Higher.GID.Index)
		}
		assert.Equal(t, c.want, got, name)
	}
}

func TestPortsPairByNetwork(t *testing.T) {
	pairs := func(lower, higher []Port) (got [][2]int) {
		for _, p := range Pair(lower, higher) {
			got = append(got, [2]int{p.Lower.Port, p.Higher.Port})
		}
		return got
	}
	assert.ElementsMatch(t, [][2]int{{0, 2}, {1, 0}},
		pairs(ports(t, "", "v2=10.1.0.1", "v2=10.2.0.1"), ports(t, "", "v2=10.2.0.2", "ib=fe80::1", "v2=10.1.0.2")))
	fabric := ports(t, "", "ib=fe80::1", "ib=fe80::8")
	assert.Equal(t, [][2]int{{0, 0}, {1, 1}}, pairs(fabric, ports(t, "", "ib=fe80::9", "ib=fe80::2")))
	assert.Equal(t, [][2]int{{1, 1}}, pairs(fabric, ports(t, "", "-", "ib=fe80::2")), "one port is down")

	for keys, talk := range map[[2]uint16]bool{{0x8001, 0x8001}: true, {0x8001, 1}: true, {1, 1}: false, {0x8001, 0x8002}: false} {
		fabric[0].PKey, fabric[1].PKey = keys[0], keys[1]
		assert.Equal(t, talk, pairs(fabric[:1], fabric[1:]) != nil, "%#x", keys)
	}
}

func TestPartitionKeys(t *testing.T) {
	keys := []uint16{0xffff, 0x0001, 0, 0x8001, 0x0002}
	for text, want := range map[string]int{"": 0, "0x8001": 3, "1": 3, "0X8002": 4} {
		key, err := ParsePKey(text)
		require.NoError(t, err)
		index, err := FindPKey(keys, key)
		require.NoError(t, err)
		assert.Equal(t, want, index, text)
	}
	_, err := FindPKey(keys, 0x8003)
	require.EqualError(t, err, "verbs_pkey is 0x8003, but its partitions are [0xffff 0x0001 0x8001 0x0002]")
	for _, text := range []string{"0", "0x8000", "0x10001", "red"} {
		_, err := ParsePKey(text)
		assert.Error(t, err, text)
	}
}

func FuzzParameters(f *testing.F) {
	for _, seed := range []string{"v2,10.0.0.0/8,3", "256", "v3", ",", "::ffff:10.0.0.1", "0x8001"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if filter, err := ParseGIDFilter(text); err == nil && text != "" {
			require.Equal(t, strings.Count(text, ",")+1, len(filter.indexes)+len(filter.protocols)+len(filter.subnets))
		}
		if key, err := ParsePKey(text); err == nil {
			require.Equal(t, text == "", key&^fullMember == 0)
		}
	})
}

var roomy = Device{MaxSends: 32768, MaxReceives: 32767, MaxCompletions: 4 << 20}

func TestDefaultsFitEightMiB(t *testing.T) {
	for devices := 1; devices <= 16; devices++ {
		s := Fit(roomy, 8<<20/devices, 256, 1000)
		assert.LessOrEqual(t, devices*s.Locked(), 4<<20, "%d devices", devices)
		assert.LessOrEqual(t, devices*(s.Locked()+s.MaxExposed+s.Piece), 7<<20, "%d devices", devices)
	}
	assert.Equal(t, 256, Fit(roomy, 8<<20, 256, 2).Receives)
	assert.Equal(t, btl.MaxStream, Fit(roomy, math.MaxInt, 256, 2).Piece)
}

func TestSizesKeepToEveryLimit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	from := func(least, bits int) int { return least + random.IntN(1<<random.IntN(bits)) }
	for range 5000 {
		d := Device{MaxSends: from(2, 16), MaxReceives: from(LeastReceives, 16), MaxCompletions: from(32, 22)}
		lockable, wanted := from(0, 34), from(LeastReceives, 16)
		s, inLargeJob := Fit(d, lockable, wanted, 2), Fit(d, lockable, wanted, from(2, 20))
		require.True(t, s.Depth <= d.MaxSends && s.Receives <= min(d.MaxReceives, wanted) && s.Completions <= d.MaxCompletions, "%+v %+v", d, s)
		require.True(t, s.Outstanding > 1 && s.Outstanding+s.Receives < s.Completions, "%+v", s)
		require.True(t, s.Locked() <= lockable/2 || s.Receives == LeastReceives, "%+v in %d", s, lockable)
		require.True(t, 1 < inLargeJob.Window && inLargeJob.Window <= s.Window && s.Window <= min(s.Receives-2, MaxWindow), "%+v", s)
		inLargeJob.Window = s.Window
		require.Equal(t, s, inLargeJob)
	}
}

func TestAckTimeout(t *testing.T) {
	for limit, want := range map[time.Duration]int{0: 14, time.Second: 15, 10 * time.Second: 18, time.Hour: 20} {
		code, total := AckTimeout(limit)
		assert.Equal(t, want, code)
		assert.LessOrEqual(t, total, max(limit, time.Second/2))
	}
}

func TestBandwidth(t *testing.T) {
	assert.Equal(t, 100_000, Bandwidth(2, 32), "4X EDR")
	assert.Equal(t, 100_000, Bandwidth(16, 64), "2X HDR")
	assert.Positive(t, Bandwidth(0, 0))
}
