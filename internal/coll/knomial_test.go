package coll

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/sys"
)

// simulate records an allreduce for each member, and carries out the steps with no transport. It returns each member's result.
func simulate(t *testing.T, operands [][]float64, inPlace bool, algorithm func(t *team, mine, result []byte)) (results [][]float64) {
	t.Helper()
	var schedules []*schedule
	for rank, operand := range operands {
		s := &schedule{behind: true}
		s.init(&Comm{Config: Config{Rank: rank, Size: len(operands)}})
		s.recorder, s.overlaps = s, true
		mine, result := slices.Clone(operand), make([]float64, len(operand))
		if inPlace {
			result = mine
		}
		algorithm(&s.everyone, sys.Bytes(mine), sys.Bytes(result))
		schedules, results = append(schedules, s), append(results, result)
	}
	sent := map[[2]int][][]byte{}
	for moved := true; moved; {
		moved = false
		for rank, s := range schedules {
			for s.next < len(s.steps) && simulateStep(s, rank, sent) {
				s.next, moved = s.next+1, true
			}
		}
	}
	for rank, s := range schedules {
		require.Len(t, s.steps, s.next, "member %d of %d is left waiting", rank, len(operands))
	}
	for pair, messages := range sent {
		require.Empty(t, messages, "from and to %v", pair)
	}
	return results
}

// simulateStep reports whether the next step could be done. sent has the messages on their way, by sender and receiver.
func simulateStep(s *schedule, rank int, sent map[[2]int][][]byte) bool {
	step := &s.steps[s.next]
	out, in := [2]int{rank, step.rank}, [2]int{step.rank, rank}
	switch step.kind {
	case sendStep:
		sent[out] = append(sent[out], slices.Clone(step.src))
	case recvStep, startRecvStep:
		if len(sent[in]) == 0 {
			return false
		}
		copy(step.dst, sent[in][0])
		sent[in] = sent[in][1:]
	case copyStep:
		copy(step.dst, step.src)
	case combineStep:
		halveAndAdd.combine(step.dst, step.src, step.theirs, step.theirsFirst)
	case waitStep:
	}
	return true
}

// halveAndAdd is neither associative nor commutative, so its result shows the grouping and the order of the operands.
var halveAndAdd = &operation{unit: 8, apply: typedOp[float64](func(acc, in []float64) {
	for i := range acc {
		acc[i] = acc[i]/2 + in[i]
	}
}).apply}

// The number of processors chooses between the tree and recursive doubling, and between segments and none.
func TestAllreduceGroupsOperandsAlikeOnAnyMachine(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for size := 2; size <= 140; size++ {
		operands := make([][]float64, size)
		for rank := range operands {
			for range 5 {
				operands[rank] = append(operands[rank], math.Ldexp(random.NormFloat64(), random.IntN(20)))
			}
		}
		want := simulate(t, operands, false, func(t *team, mine, result []byte) { t.allreduceByDoubling(mine, result, halveAndAdd) })
		for _, inPlace := range []bool{false, true} {
			require.Equal(t, want, simulate(t, operands, inPlace, func(t *team, mine, result []byte) {
				t.allreduceByKnomial(mine, result, halveAndAdd)
			}), "the tree of %d", size)
			require.Equal(t, want, simulate(t, operands, inPlace, func(t *team, mine, result []byte) {
				spare := sys.Bytes(make([]float64, len(mine)/8))
				t.allreduceByHalving(mine[:16], result[:16], spare, halveAndAdd)
				t.allreduceByHalving(mine[16:], result[16:], spare, halveAndAdd)
			}), "segments among %d", size)
		}
	}
}
