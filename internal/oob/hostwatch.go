package oob

import (
	"fmt"
	"net"
	"os"
	"time"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/sys"
)

// A HostWatch judges whether the host at the other end of a TCP connection is lost. That host's kernel still answers when
// only its process is stopped. TCP_USER_TIMEOUT would not do, since it also ends a connection whose reader has stopped.
//
// While there is data that the peer has room for, only an acknowledgement is progress. Otherwise any segment is, and
// keep-alive probes see that some come. A HostWatch counts its checks and reads no clock, so a stall of this process adds one.
type HostWatch struct {
	timeout time.Duration
	bounded bool // the kernel retransmits at least once in each probeGap
	last    sys.TCPState
	waited  time.Duration // for an answer, without progress
	heard   bool          // segments have arrived meanwhile
}

// CheckPeriod is how often a HostWatch is to be checked.
func CheckPeriod(timeout time.Duration) time.Duration { return max(timeout/10, 20*time.Millisecond) }

// probeGap is the time between probes, and the most between retransmissions. Kernels take whole seconds. Linux gives up after
// 15 retransmissions, which must not come before the timeout.
func probeGap(timeout time.Duration) time.Duration {
	return min((timeout/10 + time.Second - 1).Truncate(time.Second), time.Hour)
}

const (
	answerTime = 200 * time.Millisecond // for the try that follows an outage
	stallTime  = 100 * time.Millisecond // longer than an acknowledgement is normally delayed
)

// NewHostWatch prepares conn, and returns nil if that needs no watch: it does not leave this host, or timeout is 0.
func NewHostWatch(conn net.Conn, timeout time.Duration) *HostWatch {
	if StaysOnHost(conn) {
		return nil
	}
	return WatchHost(conn, timeout)
}

// WatchHost is NewHostWatch for a connection that may stay on the host, while the link that it stands for does not.
func WatchHost(conn net.Conn, timeout time.Duration) *HostWatch {
	socket, ok := conn.(*net.TCPConn)
	if !ok || timeout <= 0 {
		return nil
	}
	w, gap := &HostWatch{timeout: timeout}, probeGap(timeout)
	const mostProbes = 127
	// These fail only if the connection has ended, which a read will tell.
	_ = socket.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true, Idle: gap, Interval: gap, Count: min(int(timeout/gap)+4, mostProbes)})
	_ = sys.WithFD(socket, func(fd int) error {
		w.bounded = sys.LimitBackOff(fd, gap, 2*timeout+gap)
		return nil
	})
	return w
}

// Check returns an error once the host is lost.
func (w *HostWatch) Check(socket int) error {
	if state, known := sys.ReadTCPState(socket); known {
		return w.judge(state)
	}
	return nil
}

func (w *HostWatch) judge(now sys.TCPState) error {
	sending, heard := now.Backlog && now.Window, now.Segments != w.last.Segments
	progressed := now.Acked != w.last.Acked || heard && !sending
	w.last = now
	if progressed || !now.Backlog && !now.Probing {
		w.waited, w.heard = 0, false
		return nil
	}
	w.heard = w.heard || heard && w.waited > answerTime
	w.waited += CheckPeriod(w.timeout)
	switch {
	case w.waited <= w.limit():
		return nil
	case sending:
		return w.errUnacknowledged()
	}
	return timeoutError(fmt.Sprintf("its host has been silent for over %v (failure_timeout)", w.timeout))
}

// limit lets the kernel try once more after an outage that has lasted for the whole timeout.
func (w *HostWatch) limit() time.Duration {
	gap := probeGap(w.timeout)
	limit := w.timeout + gap + answerTime
	switch {
	case w.last.Backlog && !w.last.Window: // the wait counts from the last probe, which may have come before the outage
		limit += gap
	case w.last.Backlog && !w.bounded: // the pauses double
		limit += w.timeout
	}
	return limit
}

func (w *HostWatch) errUnacknowledged() error {
	hint := "it is lost, or the path drops packets that fit the MTU"
	if w.heard {
		hint = "since short packets still come from it, check the MTU along the path"
	}
	return timeoutError(fmt.Sprintf("its host has been silent about what it was sent for over %v (failure_timeout); %s", w.timeout, hint))
}

// Stalled reports whether the network, and not the peer's process, is holding the connection up.
func (w *HostWatch) Stalled() bool { return w.waited >= stallTime && (w.last.Window || w.last.Probing) }

// A timeoutError says that a whole timeout has passed in silence. Another transport would only wait as long again.
type timeoutError string

func (e timeoutError) Error() string { return string(e) }
func (timeoutError) Unwrap() []error { return []error{os.ErrDeadlineExceeded, btl.ErrPassing} }
