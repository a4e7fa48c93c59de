package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/core"
)

// A Client is a connection to one address, which it makes again whenever it breaks.
type Client struct {
	end
	address address
	stop    context.CancelFunc // ends keepConnected
	wanted  chan struct{}      // tells that of a caller that waits
	dialed  chan struct{}      // closed by the first session, refusal or Close

	current  *clientConn   // takes new calls; nil between sessions
	conns    []*clientConn // that have not ended
	obstacle error         // why the last attempt at a session failed
	closed   error

	// These calls wait for a session, or for room in it. Long ones must not hold up the short.
	short, long callList
	spare       callList

	subscriptions []*Subscription

	total       core.CallStats
	connections uint64
}

// Dial waits until a server at address has accepted, so programs may start in any order. ErrRefused ends the wait.
// ctx bounds only Dial itself.
func Dial(ctx context.Context, p *volley.Process, address string, opts ...Option) (*Client, error) {
	c := &Client{wanted: make(chan struct{}, 1), dialed: make(chan struct{})}
	c.init(p, opts)
	if err := c.dial(ctx, address); err != nil {
		return nil, opError("dial", address, err)
	}
	return c, nil
}

func (c *Client) dial(ctx context.Context, text string) (err error) {
	c.address, err = parseAddress(text, &c.options)
	if err := cmp.Or(err, c.checkTransports(), ctx.Err()); err != nil {
		return err
	}
	if c.tls != nil && c.tls.ServerName == "" && c.address.network == "tcp" {
		c.tls.ServerName, _, _ = net.SplitHostPort(text)
	}
	if c.tls != nil && c.tls.ServerName == "" && !c.tls.InsecureSkipVerify {
		return core.Invalidf("WithTLS: the address names no host, so the config needs a ServerName")
	}
	c.engine.Lock()
	defer c.engine.Unlock()
	if err := c.links.AddService((*clientService)(c)); err != nil {
		return err
	}
	life, stop := context.WithCancel(context.Background())
	c.stop = stop
	c.links.Go(func() { c.keepConnected(life) })
	c.engine.Unlock()
	select {
	case <-c.dialed:
	case <-ctx.Done():
	}
	c.engine.Lock()
	switch {
	case c.closed != nil:
		return c.closed
	case c.connections > 0:
		return nil
	case errors.Is(c.obstacle, ErrRefused):
		err = c.obstacle
	default:
		err = withObstacle(ctx.Err(), c.obstacle)
	}
	c.close(volley.ErrClosed)
	return err
}

// withObstacle adds to a context's error why there is no session, if that is known.
func withObstacle(err, obstacle error) error {
	if err == nil || obstacle == nil {
		return err
	}
	return fmt.Errorf("%w, with no connection: %v", err, obstacle) //nolint:errorlint // it only explains
}

func (c *Client) endDial() {
	select {
	case <-c.dialed:
	default:
		close(c.dialed)
	}
}

// noteObstacle takes the lock, and reports whether anybody waits for a session.
func (c *Client) noteObstacle(err error) (awaited bool) {
	c.engine.Lock()
	defer c.engine.Unlock()
	c.obstacle = err
	if errors.Is(err, ErrRefused) {
		c.failWaiting(err)
		if c.connections == 0 {
			c.stop()
			c.endDial()
		}
	}
	return c.connections == 0 || c.short.first != nil || c.long.first != nil ||
		slices.ContainsFunc(c.subscriptions, func(s *Subscription) bool { return s.waiting })
}

// hurry is for a caller that finds no session.
func (c *Client) hurry() {
	select {
	case c.wanted <- struct{}{}:
	default:
	}
}

func (c *Client) failWaiting(err error) {
	for _, list := range [...]*callList{&c.short, &c.long} {
		for list.first != nil {
			c.finish(list.pop(), err)
		}
	}
	for _, s := range c.subscriptions {
		s.refusal = err
		s.wake()
	}
}

// adopt has a new session take the calls and the subscriptions.
func (c *Client) adopt(conn *clientConn) {
	c.current, c.conns, c.obstacle = conn, append(c.conns, conn), nil
	c.connections++
	c.endDial()
	c.admit()
	for _, s := range c.subscriptions {
		s.attach()
	}
}

// Transport names the one in use, such as "shm", and is empty between connections.
func (c *Client) Transport() string {
	c.engine.Lock()
	defer c.engine.Unlock()
	if c.current == nil {
		return ""
	}
	return c.current.link.Transport()
}

// Close needs nothing of the server. Pending calls, open streams and subscriptions fail with volley.ErrClosed.
func (c *Client) Close() error {
	c.engine.Lock()
	subscriptions := slices.Clone(c.subscriptions)
	c.engine.Unlock()
	for _, s := range subscriptions {
		_ = s.Close() // it never fails
	}
	c.engine.Do(func() { c.close(volley.ErrClosed) })
	return nil
}

func (c *Client) close(cause error) {
	if c.closed != nil {
		return
	}
	c.closed, c.current = cause, nil
	c.stop()
	c.endDial()
	c.failWaiting(cause)
	for len(c.subscriptions) > 0 {
		c.subscriptions[0].close(cause)
	}
	for _, conn := range c.conns {
		conn.fail(cause)
		conn.link.Close(c.links.Timeout)
	}
	c.links.RemoveService((*clientService)(c))
}

// A clientService is a Client as a bml.Service, whose methods are not for users.
type clientService Client

func (c *clientService) Stop(err error) { (*Client)(c).close(err) }

func (c *clientService) Reset() { c.total = core.CallStats{Pending: c.total.Pending} }

func (c *clientService) Report(to *core.Services) {
	stats := core.ClientStats{Total: c.total, Connections: c.connections}
	if conn := c.current; conn != nil {
		stats.ConnStats = conn.stats(len(conn.slots)-len(conn.free), len(conn.feeds))
	} else if c.obstacle != nil {
		stats.Obstacle = c.obstacle.Error()
	}
	stats.Address = c.address.String()
	to.Clients = append(to.Clients, stats)
}
