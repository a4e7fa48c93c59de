package launch

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/volley/volley/internal/observe/stuck"
)

func TestAccountsAreBoundedPlainText(t *testing.T) {
	const size = 1000
	var out strings.Builder
	q := &query{reports: map[*rank]string{}}
	l := &launcher{
		Job: Job{Programs: []Program{{Path: "p"}}}, planner: &planner{programOf: make([]int, size)}, ranks: make([]rank, size),
		supervisor: &supervisor{query: q, output: newOutput(nil, &out, false)},
	}
	for i := range l.ranks {
		l.ranks[i].number = i
		if i%2 == 1 {
			l.takeReport(&l.ranks[i], slices.Repeat([]string{fmt.Sprint(i, "\x1b[2J\n", strings.Repeat("x", 300))}, 50))
		}
	}
	l.printReports(q.reports)
	<-l.output.close("")

	lines := strings.Split(strings.TrimSpace(out.String()), "\n")
	assert.Len(t, lines, 2+(maxReports-1)*(1+stuck.MaxLines)+1)
	assert.Regexp(t, `^volley: each of ranks 0, 2, .*, 62 and 468 more:$`, lines[0])
	assert.Equal(t, "volley:   1?[2J?"+strings.Repeat("x", longestLine-6), lines[3])
	assert.Equal(t, "volley: the reports of 245 more ranks are left out", lines[len(lines)-1])
}
