package flood

import (
	"fmt"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/ft/internal/sim"
	"github.com/volley/volley/internal/testing/testenv"
)

type message struct {
	answer bool
	round  uint64
}

// simulate checks that news which any survivor has, all have.
func simulate(size, origin int, seed uint64, kills sim.Kills) (*sim.Net[message], error) {
	net, members := sim.New[message](size, seed, kills), make([]*Flood, size)
	for me := range members {
		members[me] = New(size, me, func(to int, round uint64) { net.Send(me, to, message{round: round}) })
	}
	net.Later(origin, members[origin].Spread)
	net.Lose = func(to, dead int) { members[to].Lose(dead) }
	net.Deliver = func(to, from int, m message) {
		if m.answer {
			members[to].Answer(from, m.round)
			return
		}
		if members[to].round == 0 {
			members[to].Spread()
		}
		net.Send(to, from, message{true, m.round})
	}
	net.Run()
	for me, f := range members { // all the failures together start one more round
		if f.round > 0 && len(kills) > 0 {
			net.Later(me, f.Spread)
		}
	}
	net.Run()

	var informed, ignorant []int
	for me, f := range members {
		switch {
		case net.Dead[me]:
		case !f.Settled():
			return nil, fmt.Errorf("%d would wait for ever in Close", me)
		case f.round > 0:
			informed = append(informed, me)
		default:
			ignorant = append(ignorant, me)
		}
	}
	if informed != nil && ignorant != nil {
		return nil, fmt.Errorf("%v never hear", ignorant)
	}
	return net, nil
}

func TestEveryPairOfKillPoints(t *testing.T) {
	seed := uint64(0)
	for size := 1; size <= 5; size++ {
		for kills := range sim.EveryPair(size, 2*size) {
			for origin := range size {
				seed++
				_, err := simulate(size, origin, seed, kills)
				require.NoError(t, err, "size %d, origin %d, seed %d, kills %v", size, origin, seed, kills)
			}
		}
	}
}

func TestRandomSchedules(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	runsBySize := map[int]int{9: 400, 40: 20, 200: 1}
	if testenv.Long() {
		runsBySize = map[int]int{9: 2000, 40: 100, 1000: 2}
	}
	for size, runs := range runsBySize {
		for run := range uint64(runs) {
			kills := sim.RandomKills(random, size, 20)
			_, err := simulate(size, random.IntN(size), run, kills)
			require.NoError(t, err, "size %d, seed %d, kills %v", size, run, kills)
		}
	}
}

// Ranks 0 and 11 are no power of two apart, and all that could have relayed are dead.
func TestTheRingClosesOverAnyGap(t *testing.T) {
	kills := sim.Kills{}
	for member := 1; member < 32; member++ {
		kills[member] = 0
	}
	delete(kills, 11)
	_, err := simulate(32, 0, 0, kills)
	require.NoError(t, err)
}

func TestEachMemberSendsLogarithmically(t *testing.T) {
	const size = 1000
	net, err := simulate(size, 0, 0, nil)
	require.NoError(t, err)
	assert.LessOrEqual(t, slices.Max(net.Sent), 4*bits.Len(size))
}
