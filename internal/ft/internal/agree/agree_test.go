package agree

import (
	"fmt"
	"math/bits"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/ft/internal/sim"
	"github.com/volley/volley/internal/testing/testenv"
)

// simulate runs one agreement, whose messages cross as bytes. nil says that the sender has decided
// and forgotten it.
func simulate(size, radix int, seed uint64, kills sim.Kills) (*sim.Net[[]byte], error) {
	net := sim.New[[]byte](size, seed, kills)
	members, begun := make([]*Agreement, size), make([]bool, size)
	var first *Value
	var err error
	record := func(me int) {
		v, decided := members[me].Decision()
		switch {
		case !decided || net.Dead[me]:
		case first == nil:
			first = &v
			for member := range members {
				if !begun[member] && !slices.Contains(v.Gone, member) {
					err = fmt.Errorf("%d had not begun, and is not gone in %+v", member, v)
				}
			}
		case v.Flags != first.Flags || !slices.Equal(v.Gone, first.Gone) || !slices.Equal(v.Unacknowledged(), first.Unacknowledged()):
			err = fmt.Errorf("%d decided %+v, and another %+v", me, v, *first)
		}
	}
	for me := range members {
		members[me] = New(size, me, radix, func(to int, m Message) { net.Send(me, to, m.Append(nil)) })
		net.Later(me, func() {
			begun[me] = true
			members[me].Begin(Value{Flags: ^(1 << (me % 64))})
			record(me)
		})
	}
	net.Lose = func(to, dead int) {
		if !members[to].decided {
			members[to].Lose(dead, false)
			record(to)
		}
	}
	net.Deliver = func(to, from int, b []byte) {
		m, _ := Parse(b, size)
		switch {
		case members[to].decided:
			if b != nil && m.Step != Decide {
				net.Send(to, from, nil)
			}
			return
		case b == nil:
			members[to].Lose(from, true)
		default:
			members[to].Receive(from, m)
		}
		record(to)
	}
	net.Run()

	for me, a := range members {
		switch {
		case net.Dead[me] || err != nil:
		case !a.decided:
			err = fmt.Errorf("%d hangs: %+v", me, a)
		case slices.Contains(first.Gone, me) || first.Flags&(1<<(me%64)) != 0:
			err = fmt.Errorf("survivor %d is left out of %+v", me, *first)
		}
	}
	return net, err
}

func TestEveryPairOfKillPoints(t *testing.T) {
	const most = 17
	runs, largest, seeds := 0, 4, 1
	if testenv.Long() {
		largest, seeds = 5, 3
	}
	for size := 1; size <= largest; size++ {
		for _, radix := range []int{1, 2, 4} {
			for kills := range sim.EveryPair(size, most) {
				for range seeds {
					runs++
					net, err := simulate(size, radix, uint64(runs), kills)
					if err != nil {
						require.NoError(t, err, "size %d, radix %d, seed %d, kills %v", size, radix, runs, kills)
					}
					if len(kills) < 2 {
						require.Less(t, slices.Max(net.Sent), most, "a kill point is not covered")
					}
				}
			}
		}
	}
}

func TestRandomSchedules(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	runsBySize := map[int]int{7: 600, 30: 60, 200: 3, 1000: 1}
	if testenv.Long() {
		runsBySize = map[int]int{7: 3000, 30: 300, 200: 10, 1000: 3}
	}
	for size, runs := range runsBySize {
		for run := range uint64(runs) {
			radix, kills := 2+random.IntN(3), sim.RandomKills(random, size, 16)
			_, err := simulate(size, radix, run, kills)
			require.NoError(t, err, "size %d, radix %d, seed %d, kills %v", size, radix, run, kills)
		}
	}
}

func TestWithoutFailuresItIsLogarithmic(t *testing.T) {
	for _, size := range []int{2, 21, 1000} {
		net, err := simulate(size, 4, 0, nil)
		require.NoError(t, err)
		height := (bits.Len(uint(size)) + 1) / 2
		assert.LessOrEqual(t, net.Depth, 5*height+2)
		assert.LessOrEqual(t, slices.Max(net.Sent), 3*4+3)
	}
}

func TestValuesMerge(t *testing.T) {
	v := New(9, 0, 2, nil).value
	v.merge(Value{Flags: 0b110, Gone: []int{2, 5}, Acked: []int{2, 5, 7}})
	v.merge(Value{Flags: 0b011, Gone: []int{5, 6, 7}, Closed: []int{6}, Acked: []int{5, 7}})
	assert.EqualValues(t, 0b010, v.Flags)
	assert.Equal(t, []int{2, 5, 7}, v.Failed())
	assert.Equal(t, []int{2}, v.Unacknowledged())
}

func FuzzParse(f *testing.F) {
	f.Add(Message{Hold, 3, Value{Flags: 1 << 63, Gone: []int{0, 199}, Closed: []int{199}, Acked: []int{0}}}.Append(nil))
	f.Add(Message{Join, 0, Value{Gone: []int{5, 5}}}.Append(nil))
	f.Fuzz(func(t *testing.T, b []byte) {
		const size = 200
		m, err := Parse(b, size)
		if err != nil {
			return
		}
		again, err := Parse(m.Append(nil), size)
		require.NoError(t, err)
		require.True(t, reflect.DeepEqual(m, again))
		all := slices.Concat(m.Value.Gone, m.Value.Closed, m.Value.Acked, []int{0})
		require.Less(t, slices.Max(all), size)
		require.Equal(t, append([]int{}, m.Value.Gone...), append([]int{}, union(m.Value.Gone, nil)...))
	})
}
