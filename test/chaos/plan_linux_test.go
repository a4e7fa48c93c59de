package chaos_test

import (
	"math/rand/v2"
	"slices"
	"time"
)

// A kind is what a fault does to its rank.
type kind string

const (
	kill  kind = "kill"
	stop  kind = "stop"
	cut   kind = "cut"   // its host, with the other ranks there
	pause kind = "pause" // for a quarter of failure_timeout, which must do no harm
)

// A phase is a part of a rank's loop.
type phase string

const (
	inTransfer   phase = "transfer"
	inCollective phase = "collective"
	inAgree      phase = "agree"

	// These come only after a failure.
	onFailure phase = "handler"
	inShrink  phase = "shrink"
	inRetry   phase = "retry"
)

// A fault strikes a rank some time after it first enters a phase in or after a step.
type fault struct {
	Kind  kind
	Rank  int
	Step  int
	Phase phase
	Delay time.Duration
}

// A plan is one round. Every rank is given it.
type plan struct {
	Seed    uint64
	Ranks   int
	Far     []int // the ranks on the host that is cut off
	Faults  []fault
	Timeout time.Duration

	WakeEarly bool // a stopped rank wakes as soon as it has been declared failed, and not after the job
}

const lastFirstStep = 3 // in which a first fault may strike

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

// newPlan has one fault, and then up to two in the recovery from it. Two ranks or more stay healthy.
func newPlan(seed uint64, kinds []kind) plan {
	random := rand.New(rand.NewPCG(seed, 0))
	p := plan{Seed: seed, Ranks: 5 + random.IntN(3), Timeout: *timeout, WakeEarly: random.IntN(2) == 0}
	for i := range pick(random, 1, 2, 2, 3) {
		f := fault{Kind: pick(random, kinds...), Delay: time.Duration(random.Int64N(int64(time.Microsecond << random.IntN(11))))}
		f.Phase = pick(random, onFailure, inShrink, inRetry)
		if i == 0 {
			f.Step, f.Phase = random.IntN(lastFirstStep+1), pick(random, inTransfer, inCollective, inAgree)
		}
		if f.Kind == cut && p.Far == nil {
			p.Far = pick(random, []int{0}, []int{0, 1}, []int{p.Ranks - 1}, []int{p.Ranks - 2, p.Ranks - 1})
			f.Rank = p.Far[0]
		} else if f.Kind == cut {
			f.Kind = kill
		}
		p.Faults = append(p.Faults, f)
		if i == 0 && f.Kind == pause {
			break // there is no recovery
		}
	}
	near := slices.DeleteFunc(random.Perm(p.Ranks), func(rank int) bool { return slices.Contains(p.Far, rank) })
	for i, f := range p.Faults {
		if f.Kind != cut {
			p.Faults[i].Rank = near[i]
		}
	}
	return p
}

func (p plan) struck(kinds ...kind) (ranks []int) {
	for _, f := range p.Faults {
		if slices.Contains(kinds, f.Kind) {
			ranks = append(ranks, f.Rank)
		}
	}
	return ranks
}

// doomed returns the ranks that the job is to lose, in order.
func (p plan) doomed() []int {
	return slices.Sorted(slices.Values(append(p.struck(kill, stop), p.Far...)))
}

// side returns the ranks that are to end up with one, in order.
func (p plan) side(of int) (ranks []int) {
	if slices.Contains(p.Far, of) {
		return p.Far
	}
	for rank := range p.Ranks {
		if !slices.Contains(p.doomed(), rank) {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

func (p plan) healthy() []int { return p.side(-1) }
