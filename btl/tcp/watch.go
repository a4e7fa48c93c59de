package tcp

import (
	"context"
	"time"

	"github.com/volley/volley/internal/oob"
)

// watchHosts sees that the links to other hosts are checked, all by one timer. The caller holds the lock.
func (t *transport) watchHosts() {
	if t.checking == nil {
		t.checks.Add(1)
		t.checking = time.AfterFunc(oob.CheckPeriod(t.host.Timeout), func() {
			defer t.checks.Done()
			t.host.Do(t.checkHosts)
		})
	}
}

// stopWatching is called without the lock, when no link is left.
func (t *transport) stopWatching() {
	t.host.Do(func() {
		if t.checking != nil && t.checking.Stop() {
			t.checks.Done()
		}
	})
	t.checks.Wait()
}

func (t *transport) checkHosts() {
	t.checking = nil
	for _, l := range t.links {
		if l.hostWatch == nil {
			continue
		}
		err := l.hostWatch.Check(l.fd)
		l.hasStalled.Store(l.Stalled())
		if err != nil {
			l.breakWith(err)
		} else {
			t.watchHosts()
		}
	}
}

// Stalled implements btl.Staller.
func (l *link) Stalled() bool { return l.hostWatch != nil && l.hostWatch.Stalled() }

// A remoteLink is a link to another host. It implements btl.Resumable.
type remoteLink struct{ *link }

func (l remoteLink) Rail() int { return l.redialer.Rail() }

func (l remoteLink) Redial(ctx context.Context) error {
	return l.redialer.Redial(ctx, l.hasStalled.Load())
}
