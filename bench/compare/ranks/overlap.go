package main

import (
	"time"

	"github.com/volley/volley"
)

// A starter starts a non-blocking collective.
type starter func(n int) volley.Request

// nonblocking has the tests that follow the method of OSU's osu_iallreduce.
var nonblocking = map[string]func(n int) float64{
	"ibarrier": waitedAtOnce(ibarrier), "ibarrier-overlap": overlap(ibarrier),
	"ibcast": waitedAtOnce(ibcast), "ibcast-overlap": overlap(ibcast),
	"iallreduce": waitedAtOnce(iallreduce), "iallreduce-overlap": overlap(iallreduce),
	"ialltoall": waitedAtOnce(ialltoall), "ialltoall-overlap": overlap(ialltoall),
}

func ibarrier(int) volley.Request { return world.Ibarrier() }
func ibcast(n int) volley.Request { return volley.Ibcast(world, 0, in[:n]) }

func iallreduce(n int) volley.Request {
	return volley.Iallreduce(world, doubles(out[:n]), doubles(in[:n]), volley.Sum)
}

func ialltoall(n int) volley.Request {
	return volley.Ialltoall(world, out[:n*world.Size()], in[:n*world.Size()])
}

// exposedPerRound returns this rank's mean seconds in the start and the wait, with work seconds of computing between them.
func exposedPerRound(start starter, n int, work float64) float64 {
	epoch, exposed := time.Now(), 0.0
	now := func() float64 { return float64(time.Since(epoch)) / 1e9 }
	round := func(n int) {
		began, busy := now(), 0.0
		r := start(n)
		if work > 0 {
			for from := now(); busy < work; {
				busy = now() - from
			}
		}
		must(r.Wait(ctx))
		exposed += now() - began - busy
		barrier(n)
	}
	rounds := roundsInBudget(round, n)
	exposed = 0
	timed(round, n, rounds)
	return exposed / float64(rounds)
}

func mean(mine float64) float64 {
	value := []float64{mine}
	check(volley.Allreduce(ctx, world, value, value, volley.Sum))
	return value[0] / float64(world.Size())
}

// waitedAtOnce measures the µs of a start and a wait.
func waitedAtOnce(start starter) func(n int) float64 {
	return func(n int) float64 { return mean(exposedPerRound(start, n, 0)) * 1e6 }
}

// overlap measures the percentage of that time which as much computing hides.
func overlap(start starter) func(n int) float64 {
	return func(n int) float64 {
		pure := exposedPerRound(start, n, 0)
		left := mean(exposedPerRound(start, n, pure))
		return max(0, 100*(1-left/mean(pure)))
	}
}
