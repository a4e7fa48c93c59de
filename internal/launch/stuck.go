package launch

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/observe/stuck"
	"github.com/volley/volley/internal/plain"
	"github.com/volley/volley/internal/pmi"
)

// The limits of a query.
const (
	queryTimeout  = 2 * time.Second
	maxReports    = 256 // different ones, for each job
	maxRankRanges = 32
	longestLine   = 240
)

// A query asks every rank what it is waiting for, before the jobs are ended.
type query struct {
	jobs    []*launcher
	awaited []*rank
	reports map[*rank]string
	timer   *time.Timer
	then    func()
}

// queryRanks asks the ranks for their reports, prints those, and calls then. If no rank can answer, it calls then at
// once.
func (s *supervisor) queryRanks(then func()) {
	s.endQuery()
	q := &query{reports: map[*rank]string{}, then: then}
	for _, l := range s.jobs {
		asked := len(q.awaited)
		for i := range l.ranks {
			if r := &l.ranks[i]; !l.ending() && r.reportTopic != 0 && r.canAnswer() {
				r.tell(pmi.Note{Topic: r.reportTopic, Verb: stuck.VerbAsk})
				q.awaited = append(q.awaited, r)
			}
		}
		if len(q.awaited) > asked {
			q.jobs = append(q.jobs, l)
		}
	}
	if q.awaited == nil {
		then()
		return
	}
	s.query, q.timer = q, s.after(queryTimeout, s.endQuery)
}

func (r *rank) canAnswer() bool { return !r.closed && !r.exited && r.host.stage != finished }

// takeReport keeps a rank's answer as plain text of bounded length.
func (s *supervisor) takeReport(r *rank, lines []string) {
	if s.query == nil {
		return
	}
	var text strings.Builder
	for _, line := range lines[:min(len(lines), stuck.MaxLines)] {
		fmt.Fprintf(&text, "\nvolley:   %.*s", longestLine, plain.Text(line))
	}
	s.query.reports[r] = text.String()
}

// checkQuery ends the query, if there is one, once no further answer can come.
func (s *supervisor) checkQuery() {
	q := s.query
	if q == nil {
		return
	}
	for len(q.awaited) > 0 && (q.reports[q.awaited[0]] != "" || !q.awaited[0].canAnswer()) {
		q.awaited = q.awaited[1:]
	}
	if len(q.awaited) == 0 || len(s.jobs) == 0 {
		s.endQuery()
	}
}

// endQuery prints the reports so far and calls the query's then, if there is a query.
func (s *supervisor) endQuery() {
	q := s.query
	if q == nil {
		return
	}
	s.query = nil
	q.timer.Stop()
	for _, l := range q.jobs {
		l.printReports(q.reports)
	}
	q.then()
}

// printReports prints identical reports once. Ranks without a report come first, since they are the likeliest cause.
func (l *launcher) printReports(reports map[*rank]string) {
	var missing, answers []string
	alike := map[string][]int{}
	for i := range l.ranks {
		report, group := reports[&l.ranks[i]], &answers
		if report == "" {
			report, group = "\nvolley:   "+l.ranks[i].whyNoReport(), &missing
		}
		if alike[report] == nil {
			*group = append(*group, report)
		}
		alike[report] = append(alike[report], i)
	}
	var leftOut []int
	for i, report := range slices.Concat(missing, answers) {
		switch ranks := alike[report]; {
		case i >= maxReports:
			leftOut = append(leftOut, ranks...)
		case len(ranks) == 1:
			l.output.say(l.describe(&l.ranks[ranks[0]]) + ":" + report)
		default:
			l.output.say("each of ranks " + rankRanges(ranks) + l.ofJob() + ":" + report)
		}
	}
	if leftOut != nil {
		l.output.say(fmt.Sprintf("the reports of %d more ranks%s are left out", len(leftOut), l.ofJob()))
	}
}

// silence says why a rank has made no report.
func (r *rank) whyNoReport() string {
	switch {
	case r.lost:
		return "was lost"
	case r.exited:
		return "has exited"
	case r.closed:
		return "has called Close"
	case r.reportTopic == 0:
		return "has not called Init"
	}
	return "did not answer: it may be stopped, or starved of processor time"
}

// rankRanges writes rising numbers as in "0-3, 7".
func rankRanges(ranks []int) string {
	var ranges []string
	left := len(ranks)
	for text, run := range core.Ranges(ranks) {
		if len(ranges) == maxRankRanges {
			return fmt.Sprintf("%s and %d more", strings.Join(ranges, ", "), left)
		}
		ranges, left = append(ranges, text), left-run
	}
	return strings.Join(ranges, ", ")
}
