package hosts_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/testing/harness"
)

func TestRanksOnOtherHostsSayWhatTheyWaitFor(t *testing.T) {
	s := newCluster(t, 2)
	launcher := s.start("h1,h2", 2, harness.Program("hang", "self", "barrier"))
	launcher.Await("pid ", 2)
	launcher.Signal(unix.SIGQUIT)
	result := launcher.Wait()
	assert.Equal(t, 131, result.Status)
	assert.Regexp(t, `^volley: rank 0 \(.* on h1\):\nvolley:   is in Comm.Recv, .*\nvolley:   waits to receive from rank 0, tag 9999, in World\n`, result.Stderr)
	assert.Regexp(t, `\nvolley: rank 1 \(.* on h2\):\nvolley:   is in Comm.Barrier, .*\nvolley:   waits to receive from rank 0, in a collective on World\n`, result.Stderr)
}
