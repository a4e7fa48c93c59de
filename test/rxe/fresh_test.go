//go:build verbs

package rxe_test

import (
	"bytes"
	"fmt"
	"runtime"
	"runtime/debug"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/ranks"
	"github.com/volley/volley/internal/testing/rxe"
)

// sendFreshBuffers sends from and into new buffers, whose predecessors' pages have gone back to the system. Each is used often
// enough to be registered.
func sendFreshBuffers([]string) error {
	go func() {
		for range time.Tick(50 * time.Millisecond) {
			runtime.GC()
		}
	}()
	return ranks.InJob(func(p *volley.Process) (err error) {
		const size, buffers, uses = 64 << 10, 8, 16
		w, buf := p.World(), []byte(nil)
		for i := range buffers * uses {
			if i%uses == 0 {
				debug.FreeOSMemory()
				buf = make([]byte, size)
			}
			want := bytes.Repeat([]byte{byte(i + 1)}, size)
			if w.Rank() == 0 {
				copy(buf, want)
				err = w.Send(forever, 1, 0, buf)
			} else {
				_, err = w.Recv(forever, 0, 0, buf)
			}
			if err != nil || !bytes.Equal(buf, want) {
				return fmt.Errorf("message %d is wrong: %w", i, err)
			}
			if i%uses == uses-1 {
				buf = nil
			}
		}
		return nil
	})
}

func TestFreshBuffersWithTheCollectorBusy(t *testing.T) {
	result := harness.Run(t, 2, "fresh", "--param", "btl=verbs", "--param", "verbs_devices="+rxe.Need(t)[0], "--param", "verbose=on").OK(t)
	assert.Regexp(t, `"bytes registered"=[1-9]`, result.Stderr)
}
