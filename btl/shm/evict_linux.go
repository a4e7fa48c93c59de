package shm

import "time"

// Evict implements btl.Evicter. A peer that was stopped while it held a chunk could write to this process whenever it
// resumed, so the link cannot end while it lives. It gets one more timeout to finish, and is then killed.
func (l *link) Evict() {
	stuck := func() bool { return l.memory != nil && !l.hungUp && l.peerIsWriting() }
	if l.memory != nil {
		l.closeAllClaims()
	}
	if !stuck() {
		return
	}
	host := &l.transport.host
	time.AfterFunc(host.Timeout, func() {
		host.Do(func() {
			if stuck() && l.peer.pid > 0 && l.peerLives() {
				err := l.peer.kill()
				host.Logger.Warn("volley: killing a failed rank that has stopped while it writes to this one", "pid", l.peer.pid, "error", err)
			}
		})
	})
}
