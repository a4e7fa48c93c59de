package bench_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testbed"
)

// Rank 0 calls from another host than the server's, and rank 1 from the same.
func TestCallAcrossHosts(t *testing.T) {
	cluster := testbed.New(t, 2)
	job := harness.Job(3, command(briefCall+"--rate 1000 --format json"), "--host", "h1:1,h2:2", "--param", "tcp_ports=7400-7409")
	got := readRun(t, cluster.Head.Start(job).Wait().OK(t).Stdout)
	assert.Equal(t, []any{2, []string{"shm", "tcp"}, 20}, []any{got.Hosts, got.Transports, got.Rows[0].Iterations})
}
