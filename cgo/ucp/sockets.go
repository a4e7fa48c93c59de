//go:build ucx && linux

package ucp

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// If an endpoint is closed while its TCP connection waits for room, UCX keeps the connection, and still waits. When the
// peer's goodbye then comes with the room, UCX frees the connection for the one event, and uses it for the other. Both
// 1.13 and 1.22 crash. So such a socket is first shut down, which UCX takes for the peer's death.
//
// No call tells an endpoint's sockets. But the kernel shows the connection that UCX has registered with each in its epoll
// set, and an endpoint starts with pointers to its connections.

// An epollEntry is one member of an epoll set.
type epollEntry struct {
	fd     int
	events uint32
	data   uint64
}

// parseEpoll reads the fdinfo of an epoll descriptor, as in proc(5). That of any other has no entries.
func parseEpoll(info string) (entries []epollEntry) {
	for line := range strings.Lines(info) {
		fields := strings.Fields(line)
		if len(fields) < 6 || fields[0] != "tfd:" {
			continue
		}
		fd, fdErr := strconv.ParseUint(fields[1], 10, 31)
		events, eventsErr := strconv.ParseUint(fields[3], 16, 32)
		data, dataErr := strconv.ParseUint(fields[5], 16, 64)
		if fdErr == nil && eventsErr == nil && dataErr == nil {
			entries = append(entries, epollEntry{int(fd), uint32(events), data})
		}
	}
	return entries
}

func readEpoll(fd int) []epollEntry {
	info, _ := os.ReadFile(fmt.Sprint("/proc/self/fdinfo/", fd)) // without it, endpoints are just closed
	return parseEpoll(string(info))
}

// fullSockets returns those that wait for room, by the address of their connection. The worker's set holds its transports' sets.
func (w *Worker) fullSockets() map[uint64]int {
	sockets := map[uint64]int{}
	fd, err := w.Descriptor()
	if err != nil {
		return sockets
	}
	for _, transport := range readEpoll(fd) {
		for _, socket := range readEpoll(transport.fd) {
			if socket.events&unix.EPOLLOUT != 0 && socket.data != 0 {
				sockets[socket.data] = socket.fd
			}
		}
	}
	return sockets
}

// endpointWords is the size of UCX's struct ucp_ep, which it keeps to one cache line.
const endpointWords = 8

// shutDownAmong shuts down those of the sockets that are e's, and reports whether there were any.
func (e *Endpoint) shutDownAmong(sockets map[uint64]int) (found bool) {
	for _, word := range (*[endpointWords]uint64)(unsafe.Pointer(e.raw.handle)) {
		if fd, ok := sockets[word]; ok {
			_ = unix.Shutdown(fd, unix.SHUT_RDWR) // it fails only if the connection has ended
			found = true
		}
	}
	return found
}
