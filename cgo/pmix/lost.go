//go:build pmix

package pmix

import "C"

import "sync"

var (
	lost     = make(chan struct{})
	markLost = sync.OnceFunc(func() { close(lost) })
)

// Lost returns a channel that is closed when the server has gone.
func (c *Client) Lost() <-chan struct{} { return lost }

//export volleyPMIxLost
func volleyPMIxLost() { markLost() }
