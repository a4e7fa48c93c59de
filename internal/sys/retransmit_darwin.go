package sys

import (
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// LimitRetransmission makes conn fail once its retransmissions have gone unanswered for limit.
func LimitRetransmission(conn *net.TCPConn, limit time.Duration) {
	raw, _ := conn.SyscallConn() // fails only on a nil conn
	_ = raw.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_RXT_CONNDROPTIME, int(limit.Seconds()))
	})
}
