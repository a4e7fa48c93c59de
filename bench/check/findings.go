package check

import (
	"fmt"
	"maps"
	"slices"
)

// conclude sums up each host, and accounts for the faulty pairs with as few findings as it can. lost has the ranks that do
// not answer the coordinator, which is on the host home.
func (r *Report) conclude(lost map[int]error, home int) {
	for host := range r.Hosts {
		r.sumUp(host)
	}
	r.findLost(lost, home)
	for _, v := range []Verdict{Wrong, Unreachable, Broken, Hung, Failed, Fallback, Slow} {
		r.find(r.pairsWhere(func(p *Pair) bool { return p.Verdict == v && !p.lostTo(lost) }))
	}
	if abridged := r.pairsWhere(func(p *Pair) bool { return p.Abridged }); abridged != nil {
		r.Notes = append(r.Notes, fmt.Sprintf("To save time, sizes over %d bytes were left out of %s with a host under %d MB/s.",
			longestAbridged, count(len(abridged), "pair"), leastForAllSizes))
	}
	if r.Interrupted {
		untested := r.pairsWhere(func(p *Pair) bool { return p.Verdict == Untested })
		r.Notes = append(r.Notes, fmt.Sprintf("The check was interrupted, with %s untested.", count(len(untested), "pair")))
	}
	r.Passed = len(r.Findings) == 0 && !r.Interrupted
}

// lostTo reports whether the loss of one of its ranks explains the pair's verdict.
func (p *Pair) lostTo(lost map[int]error) bool {
	return !slices.Contains([]Verdict{OK, Slow, Fallback, Wrong}, p.Verdict) && (lost[p.Ends[0].Rank] != nil || lost[p.Ends[1].Rank] != nil)
}

func (r *Report) sumUp(host int) {
	h := &r.Hosts[host]
	var latencies, bandwidths []float64
	for _, p := range r.pairsWhere(func(p *Pair) bool { return p.hasHost(host) && p.Local() == (len(r.Hosts) == 1) }) {
		for _, end := range p.Ends {
			if end.Host == host {
				h.Transports, h.Devices = union(h.Transports, end.Transports), union(h.Devices, end.Devices)
			}
		}
		if s := p.speed(); s.bandwidth > 0 {
			latencies, bandwidths = append(latencies, s.latency), append(bandwidths, s.bandwidth)
		}
	}
	h.Latency, h.Bandwidth = median(latencies), median(bandwidths)
}

// findLost gives each host with lost ranks a finding. If most have them, the fault is hardly theirs, and they share one.
func (r *Report) findLost(lost map[int]error, home int) {
	var findings []Finding
	var hosts []int
	for host, h := range r.Hosts {
		ranks := slices.DeleteFunc(slices.Clone(h.Ranks), func(rank int) bool { return lost[rank] == nil })
		if len(ranks) == 0 {
			continue
		}
		subject := fmt.Sprintf("%s: rank %d does not answer", h.Name, ranks[0])
		if len(ranks) > 1 {
			subject = fmt.Sprintf("%s: %d of its %d ranks do not answer", h.Name, len(ranks), len(h.Ranks))
		}
		if len(r.Hosts) == 2 && host != home {
			subject += " " + r.Hosts[home].Name + ", and the fault may be at either"
		}
		err := lost[ranks[0]]
		r.Hosts[host].Verdict, hosts = Lost, append(hosts, host)
		findings = append(findings, Finding{
			Verdict: Lost, Hosts: []int{host}, Subject: subject, Evidence: shorten(err.Error()), Cause: causeOfLoss(err),
			Pairs: len(r.pairsWhere(func(p *Pair) bool { return p.hasHost(host) && p.lostTo(lost) })),
		})
	}
	if len(hosts) > 1 && 2*len(hosts) > len(r.Hosts) {
		findings = findings[:1]
		f := &findings[0]
		f.Hosts, f.Pairs = hosts, len(r.pairsWhere(func(p *Pair) bool { return p.lostTo(lost) }))
		f.Subject = fmt.Sprintf("%s gets no answer from %d of the %d hosts", r.Hosts[home].Name, len(hosts), len(r.Hosts))
	}
	r.Findings = append(r.Findings, findings...)
}

// find takes pairs that have one verdict. It blames the whole network if all tested pairs of hosts are among them, or else
// each host that has the fault with most of its partners. The pairs that are left get a finding each.
func (r *Report) find(faulty []*Pair) {
	others := r.pairsWhere(func(p *Pair) bool { return !p.Local() && p.Verdict != Untested })
	between := slices.DeleteFunc(slices.Clone(faulty), (*Pair).Local)
	if len(between) > 2 && len(between) == len(others) {
		r.addFinding(between, slices.Sorted(maps.Keys(degrees(between))), "every pair of hosts")
		between = nil
	}
	for {
		bad, all := degrees(between), degrees(others)
		worst := nobody
		for host := range r.Hosts {
			if bad[host] > max(1, all[host]/2, bad[worst]) {
				worst = host
			}
		}
		if worst == nobody {
			break
		}
		its := func(p *Pair) bool { return p.hasHost(worst) }
		subject := fmt.Sprintf("%s, with %d of %d other hosts", r.Hosts[worst].Name, bad[worst], len(r.Hosts)-1)
		r.addFinding(slices.DeleteFunc(slices.Clone(between), func(p *Pair) bool { return !its(p) }), []int{worst}, subject)
		between, others = slices.DeleteFunc(between, its), slices.DeleteFunc(others, its)
	}
	for _, p := range between {
		a, b := p.Ends[0].Host, p.Ends[1].Host
		r.addFinding([]*Pair{p}, []int{a, b}, r.Hosts[a].Name+" and "+r.Hosts[b].Name)
	}
	for host, h := range r.Hosts {
		if local := slices.DeleteFunc(slices.Clone(faulty), func(p *Pair) bool { return !p.Local() || !p.hasHost(host) }); len(local) > 0 {
			r.addFinding(local, []int{host}, fmt.Sprintf("%s, in %s of its own ranks", h.Name, count(len(local), "pair")))
		}
	}
}

// degrees counts each host's pairs.
func degrees(pairs []*Pair) map[int]int {
	counts := map[int]int{}
	for _, p := range pairs {
		counts[p.Ends[0].Host]++
		counts[p.Ends[1].Host]++
	}
	return counts
}

// addFinding takes its evidence from the first pair.
func (r *Report) addFinding(pairs []*Pair, hosts []int, subject string) {
	f := Finding{Verdict: pairs[0].Verdict, Hosts: hosts, Pairs: len(pairs), Subject: subject}
	f.Evidence, f.Cause = r.explain(pairs[0])
	if h := &r.Hosts[hosts[0]]; len(hosts) == 1 && h.Verdict == OK {
		h.Verdict = f.Verdict
	}
	r.Findings = append(r.Findings, f)
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
