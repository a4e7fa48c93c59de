package sys

import (
	"time"

	"golang.org/x/sys/unix"
)

// LimitBackOff cannot do that on macOS. It has the kernel end a connection whose retransmissions go unanswered for limit.
func LimitBackOff(socket int, _, limit time.Duration) bool {
	_ = unix.SetsockoptInt(socket, unix.IPPROTO_TCP, unix.TCP_RXT_CONNDROPTIME, int(limit.Seconds())) // fails only if it has ended
	return false
}

// ReadTCPState has no counts on macOS, so only the kernel's own timeouts find a silent host.
func ReadTCPState(int) (TCPState, bool) { return TCPState{}, false }
