package launch

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/observe/stuck"
	"github.com/volley/volley/internal/pmi"
)

// What bounds an inquiry, whatever the ranks do.
const (
	inquiryPatience = 2 * time.Second
	mostAccounts    = 256 // different ones, for each job
	mostRankRanges  = 32
	longestLine     = 240
)

// An inquiry asks every rank what it is waiting for, before the jobs are ended.
type inquiry struct {
	jobs    []*launcher
	awaited []*rank
	reports map[*rank]string
	timer   *time.Timer
	then    func()
}

// inquire has the ranks report, and then goes on. Where none can, it goes on at once and in silence.
func (f *family) inquire(then func()) {
	f.endInquiry()
	q := &inquiry{reports: map[*rank]string{}, then: then}
	for _, l := range f.jobs {
		asked := len(q.awaited)
		for i := range l.ranks {
			if r := &l.ranks[i]; !l.ending() && r.reportTopic != 0 && r.attending() {
				r.host.send(control.Note{Rank: r.number, Note: pmi.Note{Topic: r.reportTopic, Verb: stuck.VerbAsk}})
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
	f.inquiry, q.timer = q, f.after(inquiryPatience, f.endInquiry)
}

func (r *rank) attending() bool { return !r.closed && !r.exited && r.host.stage != finished }

// takeReport keeps a rank's answer as plain text of bounded length.
func (f *family) takeReport(r *rank, lines []string) {
	if f.inquiry == nil {
		return
	}
	var text strings.Builder
	for _, line := range lines[:min(len(lines), stuck.MaxLines)] {
		fmt.Fprintf(&text, "\nvolley:   %.*s", longestLine, strings.Map(printable, line))
	}
	f.inquiry.reports[r] = text.String()
}

// reviewInquiry ends the inquiry, if there is one, once no further answer can come.
func (f *family) reviewInquiry() {
	q := f.inquiry
	if q == nil {
		return
	}
	for len(q.awaited) > 0 && (q.reports[q.awaited[0]] != "" || !q.awaited[0].attending()) {
		q.awaited = q.awaited[1:]
	}
	if len(q.awaited) == 0 || len(f.jobs) == 0 {
		f.endInquiry()
	}
}

// endInquiry prints what is known by now, if there is an inquiry, and goes on.
func (f *family) endInquiry() {
	q := f.inquiry
	if q == nil {
		return
	}
	f.inquiry = nil
	q.timer.Stop()
	for _, l := range q.jobs {
		l.printAccounts(q.reports)
	}
	q.then()
}

// printAccounts gives ranks that are alike one account. Those without a report come first, as the likeliest cause.
func (l *launcher) printAccounts(reports map[*rank]string) {
	var silences, answers []string
	alike := map[string][]int{}
	for i := range l.ranks {
		account, accounts := reports[&l.ranks[i]], &answers
		if account == "" {
			account, accounts = "\nvolley:   "+l.ranks[i].silence(), &silences
		}
		if alike[account] == nil {
			*accounts = append(*accounts, account)
		}
		alike[account] = append(alike[account], i)
	}
	var leftOut []int
	for i, account := range slices.Concat(silences, answers) {
		switch ranks := alike[account]; {
		case i >= mostAccounts:
			leftOut = append(leftOut, ranks...)
		case len(ranks) == 1:
			l.output.say(l.describe(&l.ranks[ranks[0]]) + ":" + account)
		default:
			l.output.say("each of ranks " + rankRanges(ranks) + l.ofJob() + ":" + account)
		}
	}
	if leftOut != nil {
		l.output.say(fmt.Sprintf("the reports of %d more ranks%s are left out", len(leftOut), l.ofJob()))
	}
}

// silence says why a rank has made no report.
func (r *rank) silence() string {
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
	for len(ranks) > 0 && len(ranges) < mostRankRanges {
		text, run := strconv.Itoa(ranks[0]), 1
		for run < len(ranks) && ranks[run] == ranks[0]+run {
			run++
		}
		if run > 1 {
			text += "-" + strconv.Itoa(ranks[run-1])
		}
		ranges, ranks = append(ranges, text), ranks[run:]
	}
	if len(ranks) > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(ranges, ", "), len(ranks))
	}
	return strings.Join(ranges, ", ")
}
