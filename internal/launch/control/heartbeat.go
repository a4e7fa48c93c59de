package control

import (
	"iter"
	"time"

	"github.com/volley/volley/internal/pmi"
)

// beats is how many heartbeats each side sends in a failure timeout, unless that is under a second.
const beats = 10

// BeatInterval returns the time between heartbeats.
func BeatInterval(timeout time.Duration) time.Duration { return max(timeout, time.Second) / beats }

// DaemonLimit returns the silence after which a daemon gives up its launcher. No outage that is shorter than timeout
// causes that much, even if it starts just before a heartbeat is due.
func DaemonLimit(timeout time.Duration) time.Duration {
	interval := BeatInterval(timeout)
	return (pmi.LongestSilence(beats*interval) + 2*interval - 1).Truncate(interval)
}

// LauncherLimit returns the silence after which a launcher gives up a host. By then the host's daemon has killed its
// ranks, though it may have heard a heartbeat later, and looks only once in each interval.
func LauncherLimit(timeout time.Duration) time.Duration {
	return DaemonLimit(timeout) + 2*BeatInterval(timeout)
}

// Heartbeats sends heartbeats until the channel is closed. After each it yields how long the other side has been
// silent. It counts ticks, not time, so a pause of this process does not count as the peer's silence.
func (c *Channel) Heartbeats(timeout time.Duration) iter.Seq[time.Duration] {
	return func(yield func(time.Duration) bool) {
		interval := BeatInterval(timeout)
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for silence, last := time.Duration(0), time.Now(); ; last = time.Now() {
			select {
			case <-c.closed:
				return
			case <-ticker.C:
			}
			if c.Idle() {
				c.Send(heartbeat{})
			}
			stalled := time.Since(last) > beats/2*interval // and what came meanwhile may be unread
			silence += interval
			if c.heard.Swap(false) || c.peerStopped.Load() || stalled {
				silence = 0
			}
			if !yield(silence) {
				return
			}
		}
	}
}

// SetPeerStopped says whether the other side is known to be stopped. Its silence does not count meanwhile.
func (c *Channel) SetPeerStopped(stopped bool) { c.peerStopped.Store(stopped) }

// WatchLauncher sends a daemon's heartbeats. It returns true at the DaemonLimit, and false when the channel is closed.
func (c *Channel) WatchLauncher(timeout time.Duration) (lost bool) {
	for silence := range c.Heartbeats(timeout) {
		if silence >= DaemonLimit(timeout) {
			return true
		}
	}
	return false
}
