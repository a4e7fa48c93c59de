package tcp

import (
	"context"
)

// checkHosts breaks the links whose hosts are lost, and reports whether any is left to watch.
func (t *transport) checkHosts() (again bool) {
	for _, l := range t.links {
		if l.hostWatch == nil {
			continue
		}
		err := l.hostWatch.Check(l.fd)
		l.hasStalled.Store(l.Stalled())
		if err != nil {
			l.breakWith(err)
		} else {
			again = true
		}
	}
	return again
}

// Stalled implements btl.Staller.
func (l *link) Stalled() bool { return l.hostWatch != nil && l.hostWatch.Stalled() }

// A remoteLink is a link to another host. It implements btl.Resumable.
type remoteLink struct{ *link }

func (l remoteLink) Rail() int { return l.redialer.Rail() }

func (l remoteLink) Redial(ctx context.Context) error {
	return l.redialer.Redial(ctx, l.hasStalled.Load())
}
