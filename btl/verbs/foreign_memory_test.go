//go:build verbs && linux && cgo

package verbs

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/btl/verbs/internal/wire"
	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/testing/rxe"
	"github.com/volley/volley/internal/testing/testenv"
)

// queueBytes returns the size of soft-RoCE's queues, which the process maps from the device.
func queueBytes(t *testing.T) (total int) {
	for line := range strings.Lines(string(readSelf(t, "maps"))) {
		if strings.Contains(line, "infiniband") {
			var start, end int
			_, err := fmt.Sscanf(line, "%x-%x", &start, &end)
			require.NoError(t, err)
			total += end - start
		}
	}
	return total
}

func TestForeignLinksThatAreIdleCostLittle(t *testing.T) {
	const links, limit = 2 * 16, 236 << 10
	rxe.NeedVM(t)
	p := openService(t)
	p.exchange(p.join())
	heap, locked, queues := testenv.LiveHeap(), pinned(t)<<10, queueBytes(t)
	for range links / 2 {
		p.exchange(p.join())
	}
	heap, locked, queues = (testenv.LiveHeap()-heap)/links, (pinned(t)<<10-locked)/links, (queueBytes(t)-queues)/links
	t.Logf("bytes for each link: %d of heap, %d of buffers, %d of queues", heap, locked, queues)
	assert.Positive(t, queues)
	assert.Less(t, heap+locked+queues, limit)
	assert.LessOrEqual(t, locked, plan.ForeignLocked(os.Getpagesize()))
}

func TestForeignLinksLeaveNothingBehind(t *testing.T) {
	rxe.NeedVM(t)
	p := openService(t)
	type holdings struct {
		descriptors, pinned, queues, watched, links, quota int
		objects                                            string // in the kernel
	}
	held := func() holdings {
		objects, err := exec.Command(testenv.Command(t, "rdma"), "resource", "show").Output()
		require.NoError(t, err)
		descriptors, err := os.ReadDir("/proc/self/fd")
		require.NoError(t, err)
		return holdings{len(descriptors), pinned(t), queueBytes(t), len(p.a.watched), len(p.a.devices[0].foreign), foreignQuota.links, string(objects)}
	}
	before, goroutines := held(), runtime.NumGoroutine()
	for i := range 30 {
		if i%3 == 0 {
			p.meet(unixSockets(t), p.joining(p.a, &side{refusal: errors.New("refused")}), p.joining(p.b, new(side)))
			continue
		}
		server, client := p.join()
		p.do(func() {
			require.True(t, server.Send(nil, make([]byte, 1000)))
			[...]func(){server.Abort, client.Shutdown}[i%2]()
		})
		p.awaitEnd(server, client)
	}
	for _, last := range []wire.Step{wire.Greeting, wire.Choosing, wire.Endpoints, wire.Connected, wire.Probed} {
		server, client := new(side), p.joining(p.b, new(side))
		p.meet(unixSockets(t), p.joining(p.a, server), func(conn *oob.Conn) {
			client(&oob.Conn{Conn: interposed{conn, func(message []byte) {
				if wire.Step(message[0]) == last {
					conn.Close()
				}
			}}})
		})
		assert.Error(t, server.joined, "the client left before step %c", last)
	}
	assert.Equal(t, before, held())
	p.until(func() bool { return runtime.NumGoroutine() <= goroutines && p.a.Arm() })
	assert.Empty(t, p.a.awake)
}

func TestForeignLinksLockAQuarterOfTheLimit(t *testing.T) {
	rxe.NeedVM(t)
	p, before := openService(t), pinned(t)
	var old unix.Rlimit
	require.NoError(t, unix.Getrlimit(unix.RLIMIT_MEMLOCK, &old))
	limit := 4 * 5 * plan.ForeignLocked(os.Getpagesize()) // both ends of two links, and one end of a third
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: uint64(limit), Max: old.Max}))
	t.Cleanup(func() { require.NoError(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &old)) })

	p.join()
	server, client := p.join()
	refusedServer, refusedClient := p.tryJoin(unixSockets(t))
	for _, s := range []*side{refusedServer, refusedClient} {
		assert.ErrorContains(t, s.joined, fmt.Sprintf("(ulimit -l) is %d KiB", limit>>10))
	}
	assert.LessOrEqual(t, (pinned(t)-before)<<10, limit/4)

	p.do(client.Shutdown)
	p.awaitEnd(server, client)
	p.exchange(p.join())
}
