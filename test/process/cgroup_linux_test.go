package process_test

import (
	"context"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/volleytest"
)

// The test runs itself again where the cgroup's files say that 30 MiB are left.
func TestRecvAppendRefusesWhatTheCgroupCannotHold(t *testing.T) {
	t.Parallel()
	const inside = "TEST_IN_SMALL_CGROUP"
	if os.Getenv(inside) == "" {
		testenv.Command(t, "mount")
		const script = `mount -t tmpfs none /sys/fs/cgroup; mkdir /sys/fs/cgroup/memory
			echo 31457280 | tee /sys/fs/cgroup/memory.max > /sys/fs/cgroup/memory/memory.limit_in_bytes; exec "$@"`
		command := []string{"sh", "-ec", script, "sh", harness.Program("")[0], "-test.run=^" + t.Name() + "$"}
		harness.Start(t, command, harness.Isolated(t, unix.CLONE_NEWNS), harness.Env(inside+"=1")).Wait().OK(t)
		return
	}
	volleytest.Run(t, 1, func(ctx context.Context, p *volley.Process) error {
		world, message := p.World(), make([]byte, 60<<20)
		sends := []volley.Request{world.Isend(0, 0, message), world.Isend(0, 0, message[:10<<20])}
		buf, status, err := world.RecvAppend(ctx, 0, 0, []byte("kept"))
		require.ErrorIs(t, err, volley.ErrTruncated)
		require.ErrorIs(t, err, syscall.ENOMEM)
		assert.Equal(t, len(message), status.Len)
		assert.Equal(t, "kept", string(buf))

		buf, _, err = world.RecvAppend(ctx, 0, 0, buf)
		require.NoError(t, err)
		assert.Len(t, buf[len("kept"):], 10<<20)
		return volley.WaitAll(ctx, sends)
	})
}
