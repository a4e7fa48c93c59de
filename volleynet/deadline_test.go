package volleynet

import (
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
)

// Else a Write could slip in between CloseWrite and Close, and send after the stream's end.
func TestADeadlineThatIsShutAgainNeverOpens(t *testing.T) {
	var d deadline
	d.open()
	d.shut(syscall.EPIPE)
	var done atomic.Bool
	var closing sync.WaitGroup
	closing.Go(func() {
		for range 100_000 {
			d.shut(net.ErrClosed)
		}
		done.Store(true)
	})
	for !done.Load() && assert.Error(t, d.context().Err()) {
		continue
	}
	closing.Wait()
}
