package registry_test

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testbed"
)

func TestOneCounterAcrossHosts(t *testing.T) {
	t.Parallel()
	c := testbed.New(t, 2)
	job := harness.Job(6, script("draw"), "--host", "h1:2,h2:2,head:2")
	requireTickets(t, 6, c.Head.Start(job).Wait())

	// This server is out of the hosts' reach, and the launcher speaks for them.
	c.Head.Start(harness.Volley("server", "--report-uri", "uri"), harness.Env("VOLLEY_TCP_IF=lo")).Await("listening", 1)
	var jobs []*harness.Process
	for _, host := range []string{"h1:2", "h2:2"} {
		jobs = append(jobs, c.Head.Start(harness.Job(2, script("draw"), "--host", host, "--server", "file:uri")))
	}
	requireTickets(t, 4, jobs[0].Wait(), jobs[1].Wait())
}

func TestNamesEndWithALostHost(t *testing.T) {
	t.Parallel()
	c := testbed.New(t, 1)
	steps := script("1 publish name far", "1 stay", "0 lookup name", "0 take name")
	job := c.Head.Start(harness.Job(2, steps, "--host", "head,h1", "--ft", "--param", "failure_timeout=2s"))
	job.Await("name is far", 1)
	c.Hosts[0].Unplug()
	job.Await("took name", 1)
}

func TestServerAndJobLoseEachOther(t *testing.T) {
	t.Parallel()
	c := testbed.New(t, 2)
	impatient := harness.Env("VOLLEY_FAILURE_TIMEOUT=2s", "VOLLEY_SERVER=file:uri")
	c.Hosts[0].Start(harness.Volley("server", "--report-uri", "uri"), impatient).Await("listening", 1)
	cutOff := c.Hosts[1].Start(script("publish name far", "say ready", "outlive"), impatient)
	successor := c.Head.Start(harness.Job(1, script("lookup name", "take name")), impatient)
	cutOff.Await("ready", 1)
	successor.Await("name is far", 1)
	c.Hosts[1].Unplug()
	assert.Contains(t, successor.Wait().OK(t).Stdout, "took name")
	assert.Contains(t, cutOff.Wait().OK(t).Stdout, "true volley: lookup: peer failed: lost the registry server")
}

// Keep-alive probes are not sent while a request is unacknowledged.
func TestRequestToALostServerFails(t *testing.T) {
	t.Parallel()
	c := testbed.New(t, 1)
	impatient := harness.Env("VOLLEY_FAILURE_TIMEOUT=2s", "VOLLEY_SERVER=file:uri")
	c.Hosts[0].Start(harness.Volley("server", "--report-uri", "uri"), impatient).Await("listening", 1)
	job := c.Head.Start(script("add n 1", "say ready", "pause", "outlive"), impatient)
	job.Await("ready", 1)
	c.Hosts[0].Unplug()
	job.Signal(syscall.SIGUSR1)
	assert.Contains(t, job.Wait().OK(t).Stdout, "true volley: lookup: peer failed: lost the registry server")
}
