package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

const (
	// A suspect is measured again up to mostAttempts times, but only fewestAttempts once attemptsTime has passed.
	fewestAttempts, mostAttempts = 2, 6
	attemptsTime                 = 15 * time.Second
	// latencySlack, in µs, is more than a few switches add.
	latencySlack = 5
)

// A speed is a pair's latency, and the bandwidth of its slower direction.
type speed struct{ latency, bandwidth float64 }

func (p *Pair) speed() speed {
	return speed{p.Ends[0].Latency, min(p.Ends[0].Bandwidth, p.Ends[1].Bandwidth)}
}

func (s speed) narrow(typical speed, share float64) bool {
	return s.bandwidth < share*typical.bandwidth
}

// slow is twice as lenient with latency, which varies more with the path.
func (s speed) slow(typical speed, share float64) bool {
	return s.narrow(typical, share) || s.latency > 2*typical.latency/share+latencySlack
}

// markSlow compares the sound pairs of hosts that have the same transport. measure takes pairs that share no rank.
func (r *Report) markSlow(share float64, measure func(round [][2]int) []Pair) {
	groups := map[string][]*Pair{}
	for _, p := range r.pairsWhere(func(p *Pair) bool { return p.Verdict == OK && !p.Local() }) {
		groups[p.route()] = append(groups[p.route()], p)
	}
	switch {
	case share == 0:
		r.Notes = append(r.Notes, "Speed was not judged, as asked.")
		return
	case len(r.Hosts) == 1:
		r.Notes = append(r.Notes, "All ranks are on one host, so no network was checked, and speed was not judged.")
	}
	for _, route := range slices.Sorted(maps.Keys(groups)) {
		if pairs := groups[route]; len(pairs) > 1 {
			judge(pairs, share, measure)
		} else {
			r.Notes = append(r.Notes, fmt.Sprintf("Only one pair of hosts works over %s, so there is nothing to compare its speed with.", route))
		}
	}
}

// judge blames only a pair whose best figures are slow. It measures a typical pair beside the suspects, in case all
// have slowed down since, and fewer at a time in each attempt, in case they only compete with each other.
func judge(pairs []*Pair, share float64, measure func([][2]int) []Pair) {
	reference, typical, hosts := typicalOf(pairs)
	suspects, first := slices.Clone(pairs), typical
	var latencies, bandwidths []float64
	for attempt, start := 0, time.Now(); ; attempt++ {
		suspects = slices.DeleteFunc(suspects, func(p *Pair) bool { return p.Verdict != OK || !p.speed().slow(typical, share) })
		if len(suspects) == 0 || attempt == mostAttempts || attempt >= fewestAttempts && time.Since(start) > attemptsTime {
			break
		}
		for _, round := range pack(suspects, max(1, hosts/4>>attempt)) {
			ranks := make([][2]int, len(round))
			for i, p := range round {
				ranks[i] = p.ranks()
			}
			for i, again := range measure(ranks) {
				round[i].merge(again)
			}
		}
		again := measure([][2]int{reference.ranks()})[0]
		if again.Verdict != OK {
			reference.merge(again)
			continue
		}
		latencies, bandwidths = append(latencies, again.speed().latency), append(bandwidths, again.speed().bandwidth)
		typical = speed{max(first.latency, median(latencies)), min(first.bandwidth, median(bandwidths))}
	}
	for _, p := range suspects {
		p.Verdict, p.typical = Slow, typical
	}
}

// typicalOf returns the median speed of the pairs that are left once as many of the worst are dropped as one bad host
// could spoil, and the pair that has that bandwidth.
func typicalOf(pairs []*Pair) (reference *Pair, typical speed, hosts int) {
	seen := map[int]bool{}
	var latencies []float64
	for _, p := range pairs {
		seen[p.Ends[0].Host], seen[p.Ends[1].Host] = true, true
		latencies = append(latencies, p.speed().latency)
	}
	middle := max(len(pairs)-len(seen), 0) / 2
	slices.Sort(latencies)
	reference = slices.SortedFunc(slices.Values(pairs), func(p, q *Pair) int { return cmp.Compare(q.speed().bandwidth, p.speed().bandwidth) })[middle]
	return reference, speed{latencies[middle], reference.speed().bandwidth}, len(seen)
}

// merge keeps the better figures of two measurements, or the fault of the second.
func (p *Pair) merge(again Pair) {
	if again.Verdict != OK {
		p.Verdict, p.Ends[0].Fault, p.Ends[1].Fault = again.Verdict, again.Ends[0].Fault, again.Ends[1].Fault
		return
	}
	for side, end := range again.Ends {
		mine := &p.Ends[side]
		mine.Latency, mine.Bandwidth = min(mine.Latency, end.Latency), max(mine.Bandwidth, end.Bandwidth)
	}
}

// pack puts pairs in rounds of at most width, in which no host is twice.
func pack(pairs []*Pair, width int) (rounds [][]*Pair) {
	for _, p := range pairs {
		clashes := func(q *Pair) bool { return q.hasHost(p.Ends[0].Host) || q.hasHost(p.Ends[1].Host) }
		i := slices.IndexFunc(rounds, func(round []*Pair) bool { return len(round) < width && !slices.ContainsFunc(round, clashes) })
		if i < 0 {
			i, rounds = len(rounds), append(rounds, nil)
		}
		rounds[i] = append(rounds[i], p)
	}
	return rounds
}
