package sys

import (
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// LimitRetransmission makes conn's reads fail once the peer's host has ignored repeated retransmissions and been silent
// for limit. Keep-alive probes cover only an idle connection, and TCP_USER_TIMEOUT would also end one whose reader has
// merely stopped.
func LimitRetransmission(conn *net.TCPConn, limit time.Duration) {
	raw, _ := conn.SyscallConn() // fails only on a nil conn
	const checks = 10
	time.AfterFunc(limit/checks, func() {
		var info *unix.TCPInfo
		var err error
		closed := raw.Control(func(fd uintptr) { info, err = unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO) })
		switch {
		case closed != nil || err != nil:
		case max(info.Retransmits, info.Probes) > 1 && time.Duration(info.Last_ack_recv)*time.Millisecond >= limit:
			_, _ = conn.SetLinger(0), conn.SetReadDeadline(time.Now()) // it may have just been closed
		default:
			LimitRetransmission(conn, limit)
		}
	})
}
