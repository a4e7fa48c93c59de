package check

import (
	"cmp"
	"fmt"
	"strings"
)

// explain says what was seen of a faulty pair, and what most often causes that.
func (r *Report) explain(p *Pair) (evidence, cause string) {
	name := func(e End) string { return r.Hosts[e.Host].Name }
	a, b := p.Ends[0], p.Ends[1]
	switch p.Verdict {
	case Slow:
		evidence = fmt.Sprintf("%s to %s %.1f MB/s, back %.1f MB/s, latency %.2f us; typical is %.1f MB/s and %.2f us",
			name(a), name(b), a.Bandwidth, b.Bandwidth, a.Latency, p.typical.bandwidth, p.typical.latency)
		return evidence, p.causeOfSlowness()
	case Fallback:
		evidence = fmt.Sprintf("%s and %s use %s: %s", name(a), name(b), p.route(), cmp.Or(a.Fallback, b.Fallback))
		if p.Local() {
			return evidence, "the ranks cannot share memory, as in separate containers; `volley info` there says more"
		}
		return evidence, "an RDMA port that is down or has no path to the peer, or a missing driver; `volley info` on each host says more"
	}
	end, fault := p.fault()
	other := a
	if end.Rank == a.Rank {
		other = b
	}
	evidence = fmt.Sprintf("at rank %d on %s, with rank %d on %s, in %s: %s", end.Rank, name(end), other.Rank, name(other), fault.Step, fault.Error)
	return evidence, causeOf(fault, p.Local())
}

func (p *Pair) causeOfSlowness() string {
	// The figure that is further from the typical one is the better clue.
	s, faster := p.speed(), max(p.Ends[0].Bandwidth, p.Ends[1].Bandwidth)
	switch {
	case s.latency/p.typical.latency > p.typical.bandwidth/s.bandwidth:
		return "a busy or power-saving processor, a longer path, or a queue that other traffic fills"
	case faster > 2*s.bandwidth:
		return "loss or a rate limit in one direction; look at the error counters of the ports and the switch"
	}
	return "a link that came up at a lower rate or width, a bad cable, an adapter in a narrow PCIe slot, or other traffic"
}

// causeOf reads the error's text, since that is all that crosses from another rank.
func causeOf(f *Fault, local bool) string {
	says := func(text string) bool { return strings.Contains(f.Error, text) }
	switch {
	case f.Verdict == Wrong && local:
		return "faulty memory, or a bug in volley"
	case f.Verdict == Wrong:
		return "an adapter, switch or memory that changes data where no checksum covers it; do not use these hosts until it is found"
	case says("locked-memory") || says("cannot allocate memory"):
		return "too little free or lockable memory; see `ulimit -l` where the ranks run"
	case says("too many open files"):
		return "too few descriptors; see `ulimit -n` where the ranks run"
	case says("MTU"):
		return "a switch or port on the path with a smaller MTU than the hosts', or a link that went down"
	case f.Verdict == Unreachable && says("connection refused"):
		return "a firewall that rejects the ranks' ports, which tcp_ports can confine, or a rank that has died"
	case f.Verdict == Unreachable:
		return "a dead port or cable, a firewall that drops packets, no route, or the wrong interface in tcp_if"
	case f.Verdict == Broken:
		return "a rank that died, or a link that went down or damages packets"
	case f.Verdict == Hung:
		return "a path that drops packets, perhaps only long ones or only RDMA's; one that damages encrypted packets, " +
			"which encrypt=off would show; or a rank that is starved of CPU"
	}
	return "a limit or setting of the host, as the error says; `volley info` there says more"
}

func causeOfLoss(err error) string {
	if f := faultOf("", err); f.Verdict != Failed {
		return causeOf(f, false)
	}
	return "a rank that is stopped or has died, a host that hangs, or a port that went down"
}
