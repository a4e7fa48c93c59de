package tcp

import (
	"fmt"
	"net"
	"time"

	"github.com/volley/volley/btl"
)

// A vigil breaks a link whose peer's host has fallen silent. It listens to the kernel there, which
// goes on talking for a process that has stopped.
//
// Keep-alive probes give up on an idle connection only. TCP_USER_TIMEOUT would cover the others, but it
// also ends one whose reader has merely stopped. So the vigil counts the segments that arrive.
type vigil struct {
	timer    *time.Timer // nil on loopback
	segments uint32
	quiet    int // looks since that grew; a stall of this process adds only one
}

// Probes are a tenth of the timeout apart, within what kernels take.
const (
	probesPerTimeout         = 10
	minProbeGap, maxProbeGap = time.Second, time.Hour
)

// A probing is how often a peer's host is asked to answer, and how often it may fail to.
type probing struct {
	gap   time.Duration // zero for never
	count int
}

// startProbes does nothing on loopback, which loses no host.
func startProbes(conn net.Conn, timeout time.Duration) probing {
	socket, ok := conn.(*net.TCPConn)
	if !ok || timeout <= 0 || socket.RemoteAddr().(*net.TCPAddr).IP.IsLoopback() {
		return probing{}
	}
	gap := min(max(timeout/probesPerTimeout, minProbeGap), maxProbeGap).Truncate(time.Second)
	p := probing{gap, int((timeout+gap-1)/gap) + 1} // an outage may begin just before a probe
	const mostProbes = 127
	// It fails if the connection has ended, which a read will tell.
	_ = socket.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true, Idle: gap, Interval: gap, Count: min(p.count, mostProbes)})
	return p
}

// keepVigil needs the lock.
func (l *link) keepVigil(host *btl.Host, p probing) {
	if p.gap == 0 || l.state != open {
		return
	}
	v := &l.vigil
	look := func() {
		if l.state != open {
			return
		}
		if segments, counted := segmentsIn(l.fd); !counted || segments != v.segments {
			v.segments, v.quiet = segments, 0
		} else if v.quiet++; v.quiet >= p.count {
			l.Abort()
			l.err = fmt.Errorf("its host has been silent for over %v (failure_timeout)", host.Timeout)
		}
		v.timer.Reset(p.gap)
	}
	v.timer = time.AfterFunc(p.gap, func() { host.Do(look) })
}

func (v *vigil) end() {
	if v.timer != nil {
		v.timer.Stop()
	}
}
