package bench_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/volley/volley/bench/report"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testbed"
)

func TestTopicAcrossHosts(t *testing.T) {
	cluster := testbed.New(t, 2)
	for _, c := range []struct {
		ranks       int
		line, hosts string
		transports  []string
	}{
		{3, briefTopic, "h1:1,h2:2", []string{"shm", "tcp"}}, // rank 1 is on the publisher's host
		{2, "bench topic --latency -m 64:64 -i 20 -x 0 ", "h1:1,h2:1", []string{"tcp"}},
	} {
		job := harness.Job(c.ranks, command(c.line+"-c --format json"), "--host", c.hosts)
		got := readRun(t, cluster.Head.Start(job).Wait().OK(t).Stdout)
		assert.Equal(t, []any{2, c.transports, report.Pass}, []any{got.Hosts, got.Transports, got.Rows[0].Check})
	}
}
