package sys

import "golang.org/x/sys/unix"

// SendQueueLength returns how many of the bytes written to a TCP socket the peer's kernel has not acknowledged.
func SendQueueLength(socket int) (int, error) { return unix.IoctlGetInt(socket, unix.SIOCOUTQ) }
