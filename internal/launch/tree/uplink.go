package tree

import (
	"slices"
	"sync"
	"time"

	"github.com/volley/volley/internal/launch/control"
)

// An uplink sends reports to a router's parent. The router's lock guards it.
type uplink struct {
	mu      *sync.Mutex
	self    HostID
	channel *control.Channel // nil between parents
	top     bool             // the parent is the launcher

	seen    uint64  // the last order taken
	unseen  int     // the weight of the orders taken since the last report
	sent    uint64  // the last of the router's own reports
	unacked reports // of those

	batcher batcher
	held    reports
	due     time.Time // for what is held
	timer   *time.Timer
}

// report sends a message of this host's.
func (u *uplink) report(m control.Message) report {
	u.sent++
	r := report{u.self, u.sent, u.seen, m}
	u.unacked, u.unseen = append(u.unacked, r), 0
	u.forward(reports{r})
	return r
}

// take reports whether an order is new.
func (u *uplink) take(o order) bool {
	if o.Seq <= u.seen {
		return false
	}
	u.seen, u.unseen = o.Seq, u.unseen+weight(o.Message)
	if u.unseen >= ackWeight {
		u.report(ack{})
	}
	return true
}

func (u *uplink) acknowledged(seq uint64) {
	kept := min(u.sent-min(seq, u.sent), uint64(len(u.unacked)))
	u.unacked = slices.Delete(u.unacked, 0, len(u.unacked)-int(kept))
}

func (u *uplink) repeat() { u.forward(slices.Clone(u.unacked)) }

// forward takes over some reports. Without a parent it drops them, since the next one has them repeated.
func (u *uplink) forward(some reports) {
	if len(some) == 0 {
		return
	}
	delay := stepDelay
	for _, r := range some {
		delay = min(delay, u.batcher.delay(r.Message))
	}
	due := time.Now().Add(delay)
	isSoonest := u.held == nil || due.Before(u.due)
	u.held = append(u.held, some...)
	switch {
	case delay == 0 || !u.top || u.batcher.Hosts <= 1:
		u.flush()
	case isSoonest:
		u.stopTimer()
		u.due, u.timer = due, time.AfterFunc(delay, func() {
			u.mu.Lock()
			defer u.mu.Unlock()
			u.flush()
		})
	}
}

// maxReports keeps a message short enough that heartbeats get through.
const maxReports = 1 << 12

func (u *uplink) flush() {
	u.stopTimer()
	for some := range slices.Chunk(u.held, maxReports) {
		u.send(some)
	}
	u.held, u.batcher.data = nil, 0
}

func (u *uplink) stopTimer() {
	if u.timer != nil {
		u.timer.Stop()
	}
}

func (u *uplink) send(m control.Message) {
	if u.channel != nil {
		u.channel.Send(m)
	}
}
