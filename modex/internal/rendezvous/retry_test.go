package rendezvous

import (
	"context"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/pmi"
	"github.com/volley/volley/internal/testing/testenv"
)

// overlap is long enough for several attempts to fail. If none was made, a test only proves less.
const overlap = 100 * time.Millisecond

func TestNewJobWaitsForTheOldOneToEnd(t *testing.T) {
	for name, differ := range map[string]func(old *job){
		"alike":  func(*job) {},
		"size":   func(old *job) { old.config.Size = 3 },
		"secret": func(old *job) { old.config.Secret = []byte("another") },
		"failed": func(*job) {},
	} {
		t.Run(name, func(t *testing.T) {
			j := newJob(t, 2)
			old := *j
			differ(&old)
			server := old.join(0)
			if name == "failed" {
				server.server.overdue.Reset(0)
				<-server.Lost()
			} else {
				old.form(server)
			}
			time.AfterFunc(overlap, func() { assert.NoError(t, server.Close()) })
			members := j.form()
			assert.NotEqual(t, server.Job(), members[1].Job())
			j.reads(members[1], 0)
		})
	}
}

func TestRefusalIsGivenAfterItsServerHasGone(t *testing.T) {
	j := newJob(t, 1)
	server := j.form()[0]
	j.config.Size = 2
	j.requireRefusal("VOLLEY_SIZE", 1)
	var cancel context.CancelFunc
	j.ctx, cancel = context.WithTimeout(j.ctx, time.Second)
	defer cancel()
	time.AfterFunc(time.Second/2, func() { assert.NoError(t, server.Close()) })
	_, err := j.try(1)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.ErrorContains(t, err, "the last refusal was: ")
}

func TestAttemptThatIsAbandonedFailsNoJob(t *testing.T) {
	j := newJob(t, 2)
	first, config := j.join(0), j.config
	config.Rank = 1
	l, _, err := config.dial(j.ctx, config.Address, 0)
	require.NoError(t, err)
	l.conn.Close() // as a rank does whose welcome an outage has held up
	j.form(first)
}

// withoutDescriptors lets this process open none until the returned function is called.
func withoutDescriptors(t *testing.T) (restore func()) {
	var limit syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: limit.Max}))
	restore = func() { assert.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) }
	t.Cleanup(restore)
	return restore
}

func TestShortageOfDescriptorsPasses(t *testing.T) {
	j := newJob(t, 3)
	time.AfterFunc(overlap, withoutDescriptors(t))
	members := j.form()

	restore := withoutDescriptors(t)
	j.reads(members[1], 2)
	time.AfterFunc(overlap, restore)
	require.NoError(t, members[0].Close())
	for _, m := range members[1:] {
		require.Eventually(t, func() bool { return j.ask(m, 0) == pmi.VerbClosed }, testenv.Patience, time.Millisecond)
	}
}
