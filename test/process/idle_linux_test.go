package process_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"

	"github.com/volley/volley"
)

// cpuTime is in nanoseconds.
func cpuTime() (int64, error) {
	var usage unix.Rusage
	err := unix.Getrusage(unix.RUSAGE_SELF, &usage)
	return usage.Utime.Nano() + usage.Stime.Nano(), err
}

// idle leaves goroutines waiting for one message each, in every way that there is to wait.
func (p *worker) idle(peer, goroutines int) {
	for i := range goroutines {
		result := make(chan error, 1)
		p.pending = append(p.pending, func(context.Context) error { return <-result })
		go func() {
			buf := make([]byte, 8)
			var err error
			switch i % 3 {
			case 0:
				_, err = p.world.Recv(forever, peer, 0, buf)
			case 1:
				_, err = p.world.Recv(forever, volley.AnySource, 0, buf)
			default:
				r := p.world.Irecv(peer, 0, buf)
				<-r.Done()
				_, err = r.Wait(forever)
			}
			result <- err
		}()
	}
}

// One rank waits to receive, and one to send to a third, which has stopped with its link full.
func TestWaitingRanksUseNoCPU(t *testing.T) {
	t.Parallel()
	const goroutines, backlog, period = 20, 1000, 3 * time.Second
	var jobs [][]*rank
	for _, p := range paths {
		ranks := p.start(t, 3, "VOLLEY_EAGER_BUDGET=64MiB")
		talk(ranks[0], ranks[1], p.transport)
		talk(ranks[1], ranks[2], p.transport)
		ranks[2].stop()
		ranks[0].do("idle", 1, goroutines)
		ranks[1].do("isend", 2, 16<<10, backlog)
		ranks[1].cannot(volley.ErrPending, "wait-briefly")
		jobs = append(jobs, ranks)
	}
	time.Sleep(period / 10) // for the garbage collectors

	before := map[*rank]int{}
	for _, ranks := range jobs {
		for _, r := range ranks[:2] {
			before[r] = r.count("cpu")
		}
	}
	time.Sleep(period)
	for i, ranks := range jobs {
		for _, r := range ranks[:2] {
			used := time.Duration(r.count("cpu") - before[r])
			t.Logf("%s, rank %d: %v in %v", paths[i].name, r.number, used, period)
			if paths[i].name == "ucx-sm" && r.number == 1 {
				continue // UCX will not sleep while a send waits for room there, as docs/fabrics.md says
			}
			assert.Less(t, used, period*2/100, "%s, rank %d", paths[i].name, r.number)
		}
	}

	for _, ranks := range jobs {
		ranks[2].resume()
		ranks[2].do("recv", 1, 16<<10, backlog)
		ranks[1].do("send", 0, 8, goroutines)
		all(ranks, "wait")
	}
}

func TestNoWakeUpIsLost(t *testing.T) {
	onPaths(t, func(t *testing.T, p path) {
		for wait, gaps := range map[string]map[time.Duration]int{
			"adaptive": {0: 1000, 100 * time.Microsecond: 200, 300 * time.Microsecond: 200, 2 * time.Millisecond: 40, 10 * time.Millisecond: 5, 200 * time.Millisecond: 1},
			"park":     {0: 1000, 20 * time.Microsecond: 1000},
		} {
			ranks := p.start(t, 2, "VOLLEY_WAIT="+wait)
			for gap, count := range gaps {
				if testing.Short() { // under emulation a round trip takes milliseconds
					count = max(count/10, 1)
				}
				ranks[0].post("ping", 1, int(gap), count)
				ranks[1].do("pong", 0, int(gap), count)
				ranks[0].succeeds()
			}
			assert.Equal(t, p.transport, ranks[0].do("transports", 1))
			assert.Empty(t, ranks[0].exit()+ranks[1].exit())
		}
	})
}

func TestTransfersAdvanceWhileARankSleeps(t *testing.T) {
	onPaths(t, func(t *testing.T, p path) {
		ranks := p.start(t, 3)
		sleeper, sizes := ranks[0], []int{8, 8 << 20}
		for _, size := range sizes {
			sleeper.do("isend", 1, size)
			sleeper.do("irecv", 2, size)
		}
		for _, size := range sizes {
			ranks[1].do("recv", 0, size)
			ranks[2].do("send", 0, size)
		}
		sleeper.do("wait")
		assert.Equal(t, p.transport, sleeper.do("transports", 1))
	})
}
