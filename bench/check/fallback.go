package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// markFallbacks marks the sound pairs that use a slower transport than they should, and gives an end of each the reason.
// The library has none for a host on which verbs does not apply, so that is judged by the host's ports and by the other hosts.
func (r *Report) markFallbacks(avoidsRDMA bool) {
	usesVerbs := map[int]bool{}
	for _, p := range r.pairsWhere(func(p *Pair) bool { return slices.Contains(p.transports(), "verbs") }) {
		usesVerbs[p.Ends[0].Host], usesVerbs[p.Ends[1].Host] = true, true
	}
	for _, p := range r.pairsWhere(func(p *Pair) bool { return p.Verdict == OK }) {
		a, b := &p.Ends[0], &p.Ends[1]
		if a.Fallback == "" && b.Fallback == "" && !avoidsRDMA && !p.Local() {
			a.Fallback = r.whyTCP(p, usesVerbs)
		}
		if cmp.Or(a.Fallback, b.Fallback) != "" {
			p.Verdict = Fallback
		}
	}
}

// whyTCP returns nothing unless the pair uses TCP where RDMA was to be expected.
func (r *Report) whyTCP(p *Pair, usesVerbs map[int]bool) string {
	a, b := r.Hosts[p.Ends[0].Host], r.Hosts[p.Ends[1].Host]
	switch route := p.route(); {
	case route == "tcp+verbs":
		return "the link was on verbs, and has used tcp too"
	case route != "tcp":
		return ""
	case a.Ports != nil && b.Ports != nil:
		return fmt.Sprintf("both have active RDMA ports (%s and %s), but do not use verbs; is volley built with -tags verbs on both?",
			strings.Join(a.Ports, ","), strings.Join(b.Ports, ","))
	case 2*len(usesVerbs) <= len(r.Hosts):
		return ""
	case a.Ports != nil:
		a = b
	}
	return fmt.Sprintf("%s has no active RDMA port, though %d of the %d hosts use verbs", a.Name, len(usesVerbs), len(r.Hosts))
}
