package pmi

import (
	"syscall"

	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/internal/sys/proc"
)

// AcceptPtracer lets volley's launcher, and what it has started on this host, use this process's memory where only
// Yama's scope 1 forbids that. Call it for no other launcher.
func (c *Client) AcceptPtracer() {
	if socket, ok := c.conn.(syscall.Conn); ok {
		_ = sys.WithFD(socket, func(fd int) error { // if the connection has ended, the next call says so
			proc.AcceptPtracer(fd)
			return nil
		})
	}
}
