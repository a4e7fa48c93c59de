package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/volley/volley/internal/launch"
	"github.com/volley/volley/internal/launch/placement"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/sys/proc"
)

// mappingFlags collects the flags that say where ranks go, between hosts and within one. They may come in any order.
type mappingFlags struct {
	placement.Mapping
	part                    proc.Level // that ranks are mapped to
	pprPart                 proc.Level // the part of ppr:N:part
	perPart                 int        // and its N
	cpus                    int        // the N of PE=N
	hwthreads               bool       // PE counts hardware threads
	oversubscribe, overload bool       // with either, ranks with PE may share CPUs
	rankBy                  string
	bind                    *launch.Binding // nil if none was asked for
	report                  bool
}

var parsePerHost = param.Int(1, launch.MaxRanks)

func (m *mappingFlags) declare(f runFlagSet) {
	f.value("map-by", m.setMapBy)
	f.value("bind-to", m.setBinding)
	f.value("rank-by", func(text string) error {
		m.rankBy = strings.ToLower(text)
		return nil
	})
	f.boolean("report-bindings", &m.report)
	f.value("ppn perhost grr", func(text string) (err error) {
		m.PerHost, err = parsePerHost(text)
		m.Once, m.Afresh = false, false
		return err
	})
	// The rest are Open MPI's short forms of --map-by and --bind-to.
	for names, form := range map[string]string{"npernode N": "ppr:%s:node", "npersocket": "ppr:%s:socket", "cpus-per-proc cpus-per-rank": ":pe=%s"} {
		f.value(names, func(count string) error { return m.setMapBy(fmt.Sprintf(form, count)) })
	}
	for names, policy := range map[string]string{
		"pernode": "ppr:1:node", "bynode": "node", "byslot": "slot", "bycore": "core", "bysocket": "socket",
		"oversubscribe": ":oversubscribe", "nooversubscribe": ":nooversubscribe",
		"nolocal skip-launch-node": ":nolocal", "use-hwthread-cpus": ":hwtcpus",
	} {
		f.action(names, func() { _ = m.setMapBy(policy) }) // each is a valid policy
	}
	for _, level := range []string{"none", "core", "socket"} {
		f.action("bind-to-"+level, func() { _ = m.setBinding(level) }) // each is a valid binding
	}
}

func (m *mappingFlags) setBinding(text string) error {
	m.bind = new(launch.Binding)
	m.overload = strings.Contains(strings.ToLower(text), "overload-allowed")
	return m.bind.Set(text)
}

// setMapBy reads [ppr:N:]PART[:QUALIFIER]..., where the part may be empty.
func (m *mappingFlags) setMapBy(text string) (err error) {
	words := strings.Split(strings.ReplaceAll(strings.ToLower(text), ",", ":"), ":")
	part := proc.ParseLevel(words[0])
	switch {
	case words[0] == "ppr":
		if len(words) < 3 {
			return errors.New("want ppr:N:node, ppr:N:socket or the like")
		}
		err, words = m.setPPR(words[1], words[2]), words[2:]
	case words[0] == "node":
		m.Order, m.part = placement.ByNode, ""
	case words[0] == "slot" || part != "":
		m.Order, m.part = placement.BySlot, part
	case words[0] == "seq" || words[0] == "rankfile":
		return errors.New("list the hosts in the ranks' order in a --hostfile, which the default mapping follows")
	case words[0] != "" || len(words) == 1:
		return errors.New("want slot, node, hwthread, core, l1cache, l2cache, l3cache, numa, socket or ppr:N:node")
	}
	for i := 1; i < len(words) && err == nil; i++ {
		err = m.qualify(words[i])
	}
	return err
}

func (m *mappingFlags) setPPR(count, part string) error {
	n, err := parsePerHost(count)
	level := proc.ParseLevel(part)
	switch {
	case part == "node":
		m.PerHost = n
	case level != "":
		m.pprPart, m.perPart = level, n
	default:
		return errors.New("want ppr:N: and then node, socket, numa, l3cache, l2cache, l1cache, core or hwthread")
	}
	m.Once, m.Afresh = true, true
	return err
}

func (m *mappingFlags) qualify(word string) (err error) {
	name, value, _ := strings.Cut(word, "=")
	switch name {
	case "pe":
		m.cpus, err = parsePerHost(value)
	case "oversubscribe", "nooversubscribe":
		m.oversubscribe = name == "oversubscribe"
		m.NoOversubscribe = !m.oversubscribe
	case "hwtcpus", "corecpus":
		m.hwthreads = name == "hwtcpus"
	case "nolocal":
		m.NoLocal = true
	case "span":
		return errors.New("for SPAN, use --map-by node with --bind-to")
	default:
		return fmt.Errorf("%.40q is not PE=N, OVERSUBSCRIBE, NOOVERSUBSCRIBE, NOLOCAL, HWTCPUS or CORECPUS", word)
	}
	return err
}

// apply sets a job's mapping and binding.
func (m *mappingFlags) apply(job *launch.Job) (err error) {
	m.part = cmp.Or(m.part, m.pprPart)
	if m.perPart > 0 && (m.PerHost > 0 || m.part != m.pprPart) {
		return fmt.Errorf("ppr:%d:%s does not go with another count or part to map by; use it alone, or -ppn with --map-by %[2]s", m.perPart, m.pprPart)
	}
	job.MapBy = m.Mapping
	job.Bind, err = m.binding()
	if err != nil || m.perPart == 0 {
		return err
	}
	// Ranks are counted before any other host is reached. Each daemon checks that its host has as many parts.
	topology, err := proc.AllowedCPUs()
	if err != nil {
		return fmt.Errorf("cannot map by %s: %w", m.part, err)
	}
	parts, err := topology.Groups(m.part)
	job.Bind.MapBy, job.Bind.PerPart, job.Bind.Parts = m.part, m.perPart, len(parts)
	job.MapBy.PerHost = m.perPart * len(parts)
	return err
}

func (m *mappingFlags) binding() (launch.Binding, error) {
	// As in mpirun, a mapping within the host binds unless --bind-to says otherwise.
	b := launch.Binding{To: m.part, IfSupported: m.part != "" || m.cpus > 0}
	if m.cpus > 0 {
		b.To = proc.Core
		if m.hwthreads || m.part == proc.HWThread {
			b.To = proc.HWThread
		}
	}
	b = *cmp.Or(m.bind, &b)
	b.Report = b.Report || m.report
	fine := m.part == "" || m.part == proc.Core || m.part == proc.HWThread
	switch {
	case !b.Binds():
		return b, m.rank(&b)
	case b.Share && (m.cpus > 0 || !fine):
		return b, errors.New("--bind-to share divides the whole host; with this --map-by, use --bind-to core")
	case m.cpus > 0 && b.To != proc.Core && b.To != proc.HWThread:
		return b, fmt.Errorf("PE=%d binds to cores or hardware threads; leave out --bind-to %s", m.cpus, b.To)
	case m.cpus > 0 && b.Width > 0 && b.Width != m.cpus:
		return b, fmt.Errorf("PE=%d and --bind-to %s:%d disagree; give the count once", m.cpus, b.To, b.Width)
	case m.cpus > 0:
		b.Width, b.NoOverload = m.cpus, b.NoOverload || !m.oversubscribe && !m.overload
	}
	if !fine || b.Width <= 1 { // a core has no room for a rank of several
		b.MapBy = m.part
	}
	return b, m.rank(&b)
}

// rank applies --rank-by, where it keeps the ranks on the hosts that the mapping gives them.
func (m *mappingFlags) rank(b *launch.Binding) error {
	byNode := m.Order == placement.ByNode
	switch {
	case m.rankBy == "", m.rankBy == "node" && byNode:
	case !byNode && slices.Contains([]string{"slot", "core", "hwthread", "fill"}, m.rankBy):
		b.Fill = true
	case m.part == "" || proc.ParseLevel(m.rankBy) != m.part || m.perPart > 0:
		return fmt.Errorf("--rank-by %.40q does not go with this mapping; give the order to --map-by, and the count to -ppn", m.rankBy)
	}
	return nil
}
