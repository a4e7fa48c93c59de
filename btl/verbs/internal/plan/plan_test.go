package plan

import (
	"math"
	"math/rand/v2"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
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
		for _, p := range Between(ports(t, c.filter, c.lower), ports(t, c.filter, c.higher)) {
			got = append(got, p.Lower.GID.Index, p.Higher.GID.Index)
		}
		assert.Equal(t, c.want, got, name)
	}
}

func portsOf(paths Paths) (got [][2]int) {
	for _, p := range paths {
		got = append(got, [2]int{p.Lower.Port, p.Higher.Port})
	}
	return got
}

func TestInOneSubnetTheNearestPortsPair(t *testing.T) {
	lower, higher := ports(t, "", "v2=10.0.0.1", "v2=10.0.0.200"), ports(t, "", "v2=10.0.0.201", "v2=10.0.0.2")
	here := Namespace{Addresses: []netip.Prefix{netip.MustParsePrefix("10.0.0.1/24"), netip.MustParsePrefix("10.0.0.200/24")}}
	for i := range lower {
		lower[i].GIDs, higher[i].GIDs[0].Subnet = here.Own(lower[i].GIDs), 96+24
	}
	assert.Equal(t, [][2]int{{0, 0}, {1, 1}}, portsOf(Between(lower, higher).Rails()))
}

func TestTheNextPathsAvoidWhatHasFailed(t *testing.T) {
	named := func(names ...string) (all []Port) {
		for _, name := range names {
			all = append(all, Port{Name: name, GIDs: table("ib=fe80::1"), PKey: 0xffff})
		}
		return all
	}
	lower, higher := named("a", "b", "c", "d"), named("c", "d", "a", "b")
	assert.Equal(t, [][2]int{{0, 0}, {1, 3}, {3, 1}}, portsOf(Between(lower, higher).Tries(0)), "other ports, of one name")
	assert.Equal(t, [][2]int{{0, 0}, {1, 0}}, portsOf(Between(lower[:2], higher[:1]).Tries(0)), "one end has no other")
	lower[0].Suspect = true
	assert.Equal(t, [][2]int{{1, 0}, {2, 1}, {3, 2}, {0, 3}}, portsOf(Between(lower, higher).Rails()))
	assert.Len(t, Between(lower[:1], higher[:1]).Tries(0), 1, "the only port is tried though it is suspect")
}

func TestTheNearestPortsAreRailsAndRanksShareThem(t *testing.T) {
	remoteness := map[rune]int{'a': 2, 'b': 0, 'c': 0, 'd': 0, 'e': 0, 'f': 1}
	order := func(names string, rank, most int) string {
		ports := []rune(names)
		rails := Nearest(ports, func(p rune) int { return remoteness[p] }, rank, most)
		return string(ports[:rails]) + " " + string(ports[rails:])
	}
	assert.Equal(t, []string{"bc defa", "de bcfa", "bc defa"}, []string{order("abcdef", 0, 2), order("abcdef", 1, 2), order("abcdef", 2, 2)})
	assert.Equal(t, "e bcdfa", order("abcdef", 3, 1))
	assert.Equal(t, "b fa", order("abf", 1, 2), "a farther port is only a spare")
}

func TestAPodOffersOnlyItsOwnGIDs(t *testing.T) {
	shared := table("v2=fe80::1 v2=10.0.0.1 v2=10.0.0.7 v2=fe80::a8bb:ccff:fedd:eeff v2=10.0.0.9")
	pod := Namespace{MACs: []net.HardwareAddr{nil, {0xaa, 0xbb, 0xcc, 0xdd, 0xee, 0xff}}, Addresses: []netip.Prefix{netip.MustParsePrefix("10.0.0.9/16")}}
	want := []GID{shared[3], shared[4]}
	want[0].Subnet, want[1].Subnet = 64, 96+16
	assert.Equal(t, want, pod.Own(shared))
	assert.Equal(t, shared[:3], pod.Own(shared[:3]), "a container that borrows the host's interface")
}

func TestPortsPairByNetwork(t *testing.T) {
	pairs := func(lower, higher []Port) [][2]int { return portsOf(Between(lower, higher).Rails()) }
	assert.ElementsMatch(t, [][2]int{{0, 2}, {1, 0}},
		pairs(ports(t, "", "v2=10.1.0.1", "v2=10.2.0.1"), ports(t, "", "v2=10.2.0.2", "ib=fe80::1", "v2=10.1.0.2")))
	fabric := ports(t, "", "ib=fe80::1", "ib=fe80::8")
	assert.Equal(t, [][2]int{{0, 0}, {1, 1}}, pairs(fabric, ports(t, "", "ib=fe80::9", "ib=fe80::2")))
	assert.Equal(t, [][2]int{{0, 1}}, pairs(fabric, ports(t, "", "-", "ib=fe80::2")), "one port is down")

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
	for want, table := range [][]uint16{{0x7fff, 0x0001}, {0x7fff, 0x8001, 0xffff}, {0x7fff, 0x8000, 0x8002}} {
		index, err := FindPKey(table, 0)
		require.NoError(t, err)
		assert.Equal(t, want, index, "the first full member of %#x", table)
	}
	_, err := FindPKey(keys, 0x8003)
	require.EqualError(t, err, "verbs_pkey is 0x8003, but its partitions are [0xffff 0x0001 0x8001 0x0002]")
	for _, text := range []string{"0", "0x8000", "0x10001", "red"} {
		_, err := ParsePKey(text)
		assert.Error(t, err, text)
	}
}

func FuzzParameters(f *testing.F) {
	for _, seed := range []string{"v2,10.0.0.0/8,3", "256", "v3", ",", "::ffff:10.0.0.1", "0x8001", "Global tclass=106\nsrc_ip=1.1.1.1,tclass=8\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if filter, err := ParseGIDFilter(text); err == nil && text != "" {
			require.Equal(t, strings.Count(text, ",")+1, len(filter.indexes)+len(filter.protocols)+len(filter.subnets))
		}
		if class, set := ParseTrafficClass(text); set {
			require.Contains(t, text, strconv.Itoa(class))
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
		assert.LessOrEqual(t, devices*(s.MostBuffers*BufferSize+s.Completions*completionSize+s.Callers), 7<<20, "%d devices", devices)
	}
	assert.Equal(t, 256, Fit(roomy, 8<<20, 256, 2).Receives)
}

func TestAThousandPeersCanHaveABufferForEachCredit(t *testing.T) {
	s := Fit(roomy, math.MaxInt, 256, 961)
	assert.Equal(t, 256, s.Receives)
	assert.GreaterOrEqual(t, s.MostReceives, 960*s.Window)
	assert.Equal(t, fullShare, s.Share)

	s = Fit(Device{MaxSends: 4096, MaxCompletions: 1 << 20}, 64<<20, 256, 100)
	assert.False(t, s.Shared)
	assert.LessOrEqual(t, 99*(s.Window+SpareReceives), s.MostReceives, "queues of their own fit the limit")
}

func TestRegisteringPaysAfterAsMuchCopying(t *testing.T) {
	const size = 64 << 10
	c := NewCosts(16*time.Microsecond, 20*time.Microsecond, 2500*time.Nanosecond, size)
	assert.False(t, c.PaysAtOnce(size) || c.PaysAtOnce(1<<30) || c.HasPaid(size, 3*size) || c.HasPaid(1<<30, 1<<30-1))
	assert.True(t, c.HasPaid(size, 4*size) && c.HasPaid(1<<30, 1<<30))

	c.NoteCopy(size, time.Second)
	assert.False(t, c.HasPaid(size, 2*size), "one sample that was interrupted")
	for range 50 {
		c.NoteCopy(size, 10*time.Microsecond)
		c.NoteRegistration(size, 4*time.Microsecond)
	}
	assert.True(t, c.PaysAtOnce(size))
}

func TestSizesKeepToEveryLimit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	from := func(least, bits int) int { return least + random.IntN(1<<random.IntN(bits)) }
	for range 5000 {
		d := Device{MaxSends: from(2, 16), MaxReceives: from(0, 16), MaxCompletions: from(32, 22)}
		lockable, wanted := from(0, 34), from(LeastReceives, 16)
		s := Fit(d, lockable, wanted, from(2, 20))
		require.True(t, s.Depth <= d.MaxSends && s.Receives <= min(wanted, s.MostReceives) && s.Completions <= d.MaxCompletions, "%+v %+v", d, s)
		require.True(t, !s.Shared || s.MostReceives <= d.MaxReceives && s.Window <= s.Receives-SpareReceives, "%+v %+v", d, s)
		require.True(t, s.Outstanding > 1 && s.Outstanding+s.MostReceives < s.Completions && 0 < s.Share && s.Share <= s.Depth, "%+v", s)
		require.True(t, s.MostBuffers*BufferSize <= lockable/2 || s.Receives <= LeastReceives, "%+v in %d", s, lockable)
		require.True(t, 1 < s.Window && s.Window <= MaxWindow, "%+v", s)
	}
}

func TestAckTimeout(t *testing.T) {
	for limit, want := range map[time.Duration]int{0: 14, 4 * time.Second: 15, 10 * time.Second: 16, time.Hour: 17} {
		code, total := AckTimeout(limit)
		assert.Equal(t, want, code)
		assert.LessOrEqual(t, total, max(limit/4, time.Second/2))
	}
}

func TestBandwidth(t *testing.T) {
	assert.Equal(t, 100_000, Bandwidth(2, 32), "4X EDR")
	assert.Equal(t, 100_000, Bandwidth(16, 64), "2X HDR")
	assert.Positive(t, Bandwidth(0, 0))
}
