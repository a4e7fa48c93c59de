package sys

import (
	"time"

	"golang.org/x/sys/unix"
)

// tcpRTOMaxMS is from Linux 6.15 on. It takes 1 to 120 s.
const tcpRTOMaxMS = 44

// LimitBackOff has a TCP socket retransmit at least every gap, and reports whether the kernel can do that. The last
// argument is for systems without [ReadTCPState].
func LimitBackOff(socket int, gap, _ time.Duration) bool {
	return unix.SetsockoptInt(socket, unix.IPPROTO_TCP, tcpRTOMaxMS, int(min(gap, 120*time.Second).Milliseconds())) == nil
}

// ReadTCPState returns false if the kernel does not say, as a sandbox's may not.
func ReadTCPState(socket int) (TCPState, bool) {
	info, err := unix.GetsockoptTCPInfo(socket, unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil {
		return TCPState{}, false
	}
	return TCPState{
		Acked: info.Bytes_acked, Segments: info.Segs_in, Backlog: info.Unacked > 0 || info.Notsent_bytes > 0,
		Window: info.Snd_wnd > 0, Probing: info.Probes > 0,
	}, info.Segs_in != 0
}
