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

func place(t *testing.T, lines string, size int, policy Policy) string {
	entries, err := hostfile.Read("hosts", strings.NewReader(strings.ReplaceAll(lines, ",", "\n")))
	require.NoError(t, err)
	hosts, err := Place(entries, map[string]bool{"me": true, "localhost": true}, size, policy)
	if err != nil {
		return err.Error()
	}
	var words []string
	for _, h := range hosts {
		words = append(words, fmt.Sprint(h.Login(), map[bool]string{true: "*"}[h.Local], h.Ranks))
	}
	return strings.Join(words, " ")
}

func TestPlace(t *testing.T) {
	for _, c := range []struct {
		lines  string
		size   int
		policy Policy
		want   string
	}{
		{"a:2,b:2,c", 3, BySlot, "a[0 1] b[2]"},
		{"a:2,b", 7, BySlot, "a[0 1 3 4 6] b[2 5]"},
		{"a:3,b,c:2", 6, ByNode, "a[0 3 5] b[1] c[2 4]"},
		{"a:2,b", 6, ByNode, "a[0 2 3 5] b[1 4]"},
		{"a,b,A,a.", 4, BySlot, "a[0 1 2] b[3]"},
		{"w.a.test,w.b.test", 2, BySlot, "w.a.test[0] w.b.test[1]"},
		{"me,b,localhost:2", 4, BySlot, "me*[0 1 2] b[3]"},
		{"me,u@me", 2, BySlot, "me*[0] u@me[1]"},
		{"a,u@a", 2, BySlot, "u@a[0 1]"},
		{"u@a,v@a", 2, BySlot, "host a is given with two users, u and v"},
		{"a:2 max_slots=3,b", 7, BySlot, "a[0 1 3] b[2 4 5 6]"},
		{"a max_slots=2,b max_slots=1", 4, ByNode, "the hosts' max_slots allow 3 ranks, and the job has 4"},
	} {
		assert.Equal(t, c.want, place(t, c.lines, c.size, c.policy), "%s by %v", c.lines, c.policy)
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
		hosts, err := Place(entries, nil, size, Policy(random.IntN(2)))
		require.NoError(t, err)
		var all []int
		for _, h := range hosts {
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
