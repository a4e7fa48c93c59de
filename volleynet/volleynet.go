// Package volleynet carries byte streams over a Comm, so that net/http, net/rpc and the like run
// unchanged over shared memory or RDMA. Give it a Comm of its own, from Dup: it uses every tag, and
// acknowledges failures. Deadlines, back-pressure and Close behave as they do on TCP.
//
// A connection also has these methods of [net.TCPConn]:
//
//	CloseWrite() error
//	CloseRead() error
//
// Errors are a [*net.OpError], or [io.EOF]. An address reads "rank:port", on the network "volley".
package volleynet

import (
	"context"
	"fmt"
	"net"
	"sync"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/request"
)

// Listen accepts the connections that members of c, this one included, dial to this rank. A rank has
// one listener on a Comm at a time: a second is [syscall.EADDRINUSE].
func Listen(c *volley.Comm) (net.Listener, error) {
	l, err := endpointOf(c).acceptor.open()
	if err != nil {
		return nil, &net.OpError{Op: "listen", Net: network, Addr: addr{rank: c.Rank()}, Err: err}
	}
	return l, nil
}

// Dial connects to the listener of a rank. If the rank has yet to call Listen on c, Dial waits for
// that, so ranks need not agree on who starts first. Once the listener has closed, the error is
// [syscall.ECONNREFUSED]. ctx bounds only Dial itself.
func Dial(ctx context.Context, c *volley.Comm, rank int) (net.Conn, error) {
	conn, err := endpointOf(c).dial(ctx, rank)
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Addr: addr{rank: rank}, Err: err}
	}
	return conn, nil
}

const network = "volley"

// An addr has the port 0 at a listener, and at the connections that it accepts.
type addr struct {
	rank int
	port port
}

func (addr) Network() string  { return network }
func (a addr) String() string { return fmt.Sprintf("%d:%d", a.rank, a.port) }

// An endpoint is this package's state on one Comm. It has no goroutine of its own: see [after].
type endpoint struct {
	comm     *volley.Comm
	acceptor acceptor

	mu     sync.Mutex
	peers  map[int]*peer
	closed bool
}

// A Comm deletes an attribute when it closes it, so the endpoint and its closer are separate attributes. Otherwise a
// Dial during Disconnect would create a second endpoint, and Disconnect would wait for that.
type (
	endpointKey struct{}
	closerKey   struct{}
	closer      struct{ endpoint *endpoint }
)

// attaching stops two callers from each creating an endpoint for the same Comm.
var attaching sync.Mutex

func endpointOf(c *volley.Comm) *endpoint {
	attaching.Lock()
	defer attaching.Unlock()
	e, ok := c.Attr(endpointKey{}).(*endpoint)
	if !ok {
		e = &endpoint{comm: c, peers: map[int]*peer{}}
		e.acceptor.endpoint, e.acceptor.changed.L = e, &e.acceptor.mu
		c.SetAttr(endpointKey{}, e)
		c.SetAttr(closerKey{}, closer{e})
	}
	return e
}

func (e *endpoint) peer(rank int) (*peer, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return nil, volley.ErrClosed
	}
	if e.peers[rank] == nil {
		e.peers[rank] = newPeer(e.comm, rank)
		e.peers[rank].watch()
	}
	return e.peers[rank], nil
}

// Close is called by the Comm's Free, and by Disconnect, which then waits for every pending operation.
func (c closer) Close() error {
	e := c.endpoint
	e.acceptor.shut(volley.ErrClosed)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.closed = true
	for _, p := range e.peers {
		p.failAfterFrames(volley.ErrClosed)
	}
	return nil
}

// after calls f with r's result, in a new goroutine. A goroutine that waited for r would compete with Read to be the
// poller, and every message would then cost a hand-off.
func after(r volley.Request, f func(volley.Status, error)) {
	request.Handle(r).AfterFunc(func() { f(r.Wait(context.Background())) })
}
