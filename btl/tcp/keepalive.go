package tcp

import (
	"fmt"
	"net"
	"time"

	"github.com/volley/volley/btl"
)

// A keepAlive breaks a link whose peer's host has stopped answering. It watches for traffic from that host's kernel,
// which still answers when only the process is stopped.
//
// Keep-alive probes alone detect that only on an idle connection. TCP_USER_TIMEOUT would cover a busy one, but it also
// ends one whose reader has merely stopped. So a keepAlive counts the segments that arrive.
type keepAlive struct {
	timer    *time.Timer // nil on loopback
	segments uint32
	quiet    int // checks since segments grew; a stall of this process adds only one
}

// Probes are a tenth of the timeout apart, within what kernels take.
const (
	probesPerTimeout         = 10
	minProbeGap, maxProbeGap = time.Second, time.Hour
)

// A probeConfig gives the time between keep-alive probes, and how many in a row may go unanswered.
type probeConfig struct {
	gap   time.Duration // zero for never
	count int
}

// startProbes turns on keep-alive probes, except on loopback.
func startProbes(conn net.Conn, timeout time.Duration) probeConfig {
	socket, ok := conn.(*net.TCPConn)
	if !ok || timeout <= 0 || socket.RemoteAddr().(*net.TCPAddr).IP.IsLoopback() {
		return probeConfig{}
	}
	gap := min(max(timeout/probesPerTimeout, minProbeGap), maxProbeGap).Truncate(time.Second)
	p := probeConfig{gap, int((timeout+gap-1)/gap) + 1} // an outage may begin just before a probe
	const mostProbes = 127
	// It fails if the connection has ended, which a read will tell.
	_ = socket.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true, Idle: gap, Interval: gap, Count: min(p.count, mostProbes)})
	return p
}

// watchHost starts the link's keepAlive. The caller holds the lock.
func (l *link) watchHost(host *btl.Host, p probeConfig) {
	if p.gap == 0 || l.state != open {
		return
	}
	k := &l.keepAlive
	check := func() {
		if l.state != open {
			return
		}
		k.quiet++
		if segments, counted := segmentsIn(l.fd); !counted || segments != k.segments {
			k.segments, k.quiet = segments, 0
		} else if k.quiet >= p.count {
			l.Abort()
			l.err = fmt.Errorf("its host has been silent for over %v (failure_timeout)", host.Timeout)
		}
		k.timer.Reset(p.gap)
	}
	k.timer = time.AfterFunc(p.gap, func() { host.Do(check) })
}

func (k *keepAlive) stop() {
	if k.timer != nil {
		k.timer.Stop()
	}
}
