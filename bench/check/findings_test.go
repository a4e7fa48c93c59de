package check

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A model makes a sound pair, of 1000 MB/s and 2 µs over verbs, into what a test's cluster would measure.
type model func(p *Pair)

func (m model) measure(round [][2]int) (pairs []Pair) {
	for _, ranks := range round {
		p := Pair{Verdict: OK}
		for side, rank := range ranks {
			p.Ends[side] = End{Rank: rank, Host: rank, Transports: []string{"verbs"}, Bandwidth: 1000}
		}
		p.Ends[0].Latency = 2
		m(&p)
		pairs = append(pairs, p)
	}
	return pairs
}

// played returns the report after the rounds, for hosts with one rank each.
func (m model) played(hosts int) *Report {
	l := layoutWith(hosts, hosts)
	r := newReport(l, time.Now())
	r.Pairs = m.measure(slices.Concat(l.rounds()...))
	return r
}

// judged returns each finding's verdict and subject.
func (m model) judged(r *Report) (findings []string) {
	r.markFallbacks(false)
	r.markSlow(0.6, m.measure)
	r.conclude(nil, 0)
	for _, f := range r.Findings {
		findings = append(findings, string(f.Verdict)+": "+f.Subject)
	}
	return findings
}

// spoil changes the pairs that have one of some hosts.
func spoil(change model, hosts ...int) model {
	return func(p *Pair) {
		if slices.ContainsFunc(hosts, p.hasHost) {
			change(p)
		}
	}
}

func sound(*Pair)      {}
func halved(p *Pair)   { p.Ends[1].Bandwidth /= 2 }
func delayed(p *Pair)  { p.Ends[0].Latency = 50 }
func overTCP(p *Pair)  { p.Ends[0].Transports, p.Ends[1].Transports = []string{"tcp"}, []string{"tcp"} }
func movedOff(p *Pair) { p.Ends[1].Transports = []string{"verbs", "tcp"} }
func excused(p *Pair)  { overTCP(p); p.Ends[1].Fallback = "verbs: no answer" }
func damaged(p *Pair) {
	p.Verdict, p.Ends[1].Fault = Wrong, &Fault{Wrong, "a Put", "\x1b[2Jbyte 3\nPassed"}
}

func TestFindings(t *testing.T) {
	for name, c := range map[string]struct {
		hosts int
		model model
		want  []string
	}{
		"healthy":            {64, sound, nil},
		"no RDMA anywhere":   {8, overTCP, nil},
		"half a link":        {64, spoil(halved, 7), []string{"slow: h7, with 63 of 63 other hosts"}},
		"one of three":       {3, spoil(halved, 0), []string{"slow: h0, with 2 of 2 other hosts"}},
		"one of two":         {2, halved, nil},
		"latency":            {5, spoil(delayed, 4), []string{"slow: h4, with 4 of 4 other hosts"}},
		"two of four":        {4, spoil(damaged, 1, 3), []string{"wrong: h1, with 3 of 3 other hosts", "wrong: h3, with 2 of 3 other hosts"}},
		"one pair":           {8, spoil(spoil(damaged, 5), 2), []string{"wrong: h2 and h5"}},
		"all pairs":          {8, excused, []string{"fallback: every pair of hosts"}},
		"a host has no port": {8, spoil(overTCP, 3), []string{"fallback: h3, with 7 of 7 other hosts"}},
		"a link has moved":   {3, spoil(spoil(movedOff, 1), 2), []string{"fallback: h1 and h2"}},
	} {
		r := c.model.played(c.hosts)
		assert.Equal(t, c.want, c.model.judged(r), name)
		assert.Equal(t, c.want == nil, r.Passed, name)
	}
}

func TestNoiseIsNotBlamed(t *testing.T) {
	assert.Empty(t, model(sound).judged(spoil(halved, 2).played(8)), "it has passed")
	assert.Empty(t, model(halved).judged(spoil(halved, 2).played(8)), "it has spread to all")
}

func TestAFaultInASecondMeasurementIsKept(t *testing.T) {
	assert.Equal(t, []string{"wrong: h2, with 7 of 7 other hosts"}, spoil(damaged, 2).judged(spoil(halved, 2).played(8)))
}

func TestTCPBesideActivePortsIsAFaultUnlessItWasAskedFor(t *testing.T) {
	for avoidsRDMA, want := range map[bool]Verdict{false: Fallback, true: OK} {
		r := model(overTCP).played(2)
		r.Hosts[0].Ports, r.Hosts[1].Ports = []string{"mlx5_0:1"}, []string{"mlx5_1:1"}
		r.markFallbacks(avoidsRDMA)
		assert.Equal(t, want, r.Pairs[0].Verdict)
	}
}

func TestMostHostsLostAreOneFinding(t *testing.T) {
	r, silent := model(func(p *Pair) { p.Verdict = Untested }).played(4), errors.New("no answer")
	r.conclude(map[int]error{1: silent, 2: silent, 3: silent}, 0)
	require.Len(t, r.Findings, 1)
	assert.Equal(t, "h0 gets no answer from 3 of the 4 hosts", r.Findings[0].Subject)
	assert.Equal(t, 6, r.Findings[0].Pairs)
}

func TestAnErrorStaysTextInTheTable(t *testing.T) {
	r := model(damaged).played(2)
	r.conclude(nil, 0)
	var table strings.Builder
	require.NoError(t, r.WriteTable(&table))
	assert.Contains(t, table.String(), "in a Put: ?[2Jbyte 3?Passed\n")
}
