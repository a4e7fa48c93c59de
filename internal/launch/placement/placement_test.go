package placement

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/launch/hostfile"
)

func entries(t testing.TB, lines string) []hostfile.Entry {
	entries, err := hostfile.Read("hosts", strings.NewReader(strings.ReplaceAll(lines, ",", "\n")))
	require.NoError(t, err)
	return entries
}

func place(t *testing.T, lines string, mapping Mapping, programs ...Program) string {
	result, err := Place(Request{mapping, programs, entries(t, lines), map[string]bool{"me": true, "localhost": true}})
	if err != nil {
		return err.Error()
	}
	var words []string
	for _, h := range result.Hosts {
		words = append(words, fmt.Sprint(h.Login(), map[bool]string{true: "*"}[h.Local], h.Ranks))
	}
	return strings.Join(words, " ")
}

func TestPlace(t *testing.T) {
	for _, c := range []struct {
		lines string
		size  int
		order Order
		want  string
	}{
		{"a:2,b:2,c", 3, BySlot, "a[0 1] b[2]"},
		{"a:2,b", 7, BySlot, "a[0 1 3 4 6] b[2 5]"},
		{"a:3,b,c:2", 6, ByNode, "a[0 3 5] b[1] c[2 4]"},
		{"a:2,b", 6, ByNode, "a[0 2 3 5] b[1 4]"},
		{"a,b,A,a.", 4, BySlot, "a[0 2 3] b[1]"},
		{"a,a,a,b", 4, ByNode, "a[0 2 3] b[1]"},
		{"a:0,b,c:2", 0, BySlot, "b[0] c[1 2]"},
		{"a:0,b", 2, ByNode, "b[0 1]"},
		{"a:0", 1, BySlot, "no host has a slot"},
		{"a", 4097, BySlot, "a would get 4097 ranks, and a host takes at most 4096"},
		{"n[1-4096],m", 0, BySlot, "the job would use 4097 hosts, and the limit is 4096"},
		{"n[1-4096]:33", 0, BySlot, "a program would have 135168 ranks; each needs at least 1, and a job has at most 131072"},
		{"w.a.test,w.b.test", 2, BySlot, "w.a.test[0] w.b.test[1]"},
		{"me,b,localhost:2", 4, BySlot, "me*[0 2 3] b[1]"},
		{"me,u@me", 2, BySlot, "me*[0] u@me[1]"},
		{"a,u@a", 2, BySlot, "u@a[0 1]"},
		{"u@a,v@a", 2, BySlot, "host a is given with two users, u and v"},
		{"a:2 max_slots=3,b", 7, BySlot, "a[0 1 3] b[2 4 5 6]"},
		{"a max_slots=2,b max_slots=1", 4, ByNode, "the hosts' max_slots allow 3 ranks, and the job has 4"},
	} {
		assert.Equal(t, c.want, place(t, c.lines, Mapping{Order: c.order}, Program{N: c.size}), "%s by %v", c.lines, c.order)
	}
}

func TestMappings(t *testing.T) {
	ppr := Mapping{PerHost: 2, Once: true, Afresh: true}
	for _, c := range []struct {
		lines    string
		mapping  Mapping
		programs []Program
		want     string
	}{
		{"a,b:9,a", Mapping{PerHost: 2}, []Program{{}}, "a[0 1] b[2 3]"},
		{"a,b", Mapping{PerHost: 2}, []Program{{N: 1}, {N: 4}}, "a[0 1 4] b[2 3]"},
		{"a,b", Mapping{PerHost: 2, Order: ByNode}, []Program{{}}, "a[0 2] b[1 3]"},
		{"a,b", ppr, []Program{{N: 1}, {N: 3}}, "a[0 1 2] b[3]"},
		{"a,b", ppr, []Program{{N: 5}}, "5 ranks do not fit on 2 hosts at 2 a host; -ppn would go round again"},
		{"a:2,b", Mapping{NoOversubscribe: true}, []Program{{N: 4}}, "the hosts' slots allow 3 ranks without oversubscribing, and the job has 4"},
		{"a,b", Mapping{NoOversubscribe: true, PerHost: 2}, []Program{{}}, "the hosts' slots allow 2 ranks without oversubscribing, and the job has 4"},
		{"me,b", Mapping{NoLocal: true}, []Program{{N: 2}}, "b[0 1]"},
		{"a,b", Mapping{}, []Program{{N: 1}, {Hosts: entries(t, "c:2")}, {N: 1}}, "a[0] b[3] c[1 2]"},
		{"a:2,b", Mapping{}, []Program{{N: 1}, {N: 2, Hosts: entries(t, "a:2,c")}}, "a[0 1] c[2]"},
		{"a max_slots=2", Mapping{}, []Program{{N: 1}, {N: 2, Hosts: entries(t, "a")}}, "the hosts' max_slots allow 2 ranks, and the job has 3"},
	} {
		assert.Equal(t, c.want, place(t, c.lines, c.mapping, c.programs...), "%s with %+v", c.lines, c.mapping)
	}
}

// A host that takes any number keeps the rounds going after the others are full.
func TestLargestJobs(t *testing.T) {
	for _, lines := range []string{"n[1-4096]:32", "n[1-4064] max_slots=1,m[1-32]", strings.Repeat("a,b,c,d,m[1-28],", 100)} {
		for _, order := range []Order{BySlot, ByNode} {
			programs := slices.Repeat([]Program{{N: 2}}, MaxJobRanks/2)
			result, err := Place(Request{Mapping{Order: order}, programs, entries(t, lines), nil})
			require.NoError(t, err)
			size := 0
			for _, h := range result.Hosts {
				size += len(h.Ranks)
			}
			assert.Equal(t, MaxJobRanks, size)
		}
	}
}

func TestEachRankIsPlacedOnceAndSlotsFillFirst(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		entries, slots, total := make([]hostfile.Entry, 1+random.IntN(6)), map[string]int{}, 0
		for i := range entries {
			e := hostfile.Entry{Name: fmt.Sprint("h", random.IntN(5)), Slots: 1 + random.IntN(4)}
			entries[i], slots[e.Name], total = e, slots[e.Name]+e.Slots, total+e.Slots
		}
		size := 1 + random.IntN(40)
		first := 1 + random.IntN(size)
		programs := slices.DeleteFunc([]Program{{N: first}, {N: size - first}}, func(p Program) bool { return p.N == 0 })
		result, err := Place(Request{Mapping{Order: Order(random.IntN(2))}, programs, entries, nil})
		require.NoError(t, err)
		var all []int
		for _, h := range result.Hosts {
			require.True(t, slices.IsSorted(h.Ranks))
			require.GreaterOrEqual(t, len(h.Ranks), size/total*slots[h.Name])
			require.LessOrEqual(t, len(h.Ranks), (size+total-1)/total*slots[h.Name])
			all = append(all, h.Ranks...)
		}
		require.Len(t, all, size)
		slices.Sort(all)
		for i, rank := range all {
			require.Equal(t, i, rank)
		}
	}
}
