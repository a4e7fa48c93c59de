package tcp

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/oob"
)

func TestOneTimerChecksEveryHost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lock sync.Mutex
		wakeUps := 0
		tr := &transport{poller: poller{links: map[int]*link{}}}
		tr.host = btl.Host{Timeout: 10 * time.Second, Do: func(f func()) {
			lock.Lock()
			defer lock.Unlock()
			wakeUps++
			f()
		}}
		tr.hostWatch = oob.NewChecker(tr.host, tr.checkHosts)
		tr.host.Do(func() {
			for i := range 1000 {
				tr.links[i] = &link{fd: -1, hostWatch: &oob.HostWatch{}}
				tr.hostWatch.Start()
			}
		})
		time.Sleep(tr.host.Timeout + 1)
		tr.host.Do(func() { clear(tr.links) })
		time.Sleep(time.Hour)
		tr.host.Do(func() {
			require.Equal(t, 3+10+1, wakeUps, "the test's own, one for each check, and one that finds no link")
		})
	})
}
