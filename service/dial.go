package service

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/volley/volley/bml"
	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/secure"
	"github.com/volley/volley/service/internal/wire"
)

const (
	// A client tries again after pauses that double up to promptPause. One that nobody has waited for in a while goes on to idlePause.
	promptPause, idlePause = 15 * time.Millisecond, 250 * time.Millisecond
	promptTime             = 5 * time.Second
	// attemptTime is longer than a server allows for a handshake. resumeTime leaves room for several attempts in an outage.
	attemptTime, resumeTime = 12 * time.Second, 2500 * time.Millisecond
	// returnTime is how long a client may need after an outage: to give up an attempt that was hit, and make another.
	returnTime = resumeTime + 500*time.Millisecond
	// A session that has left RDMA tries that again after pauses that double between these two.
	firstReturn, slowestReturn = 250 * time.Millisecond, 30 * time.Second
)

// keepConnected runs without the lock, until ctx ends.
func (c *Client) keepConnected(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-c.connect(ctx):
		case <-ctx.Done():
		}
	}
}

// connect makes a new session, and returns a channel that is closed when that takes no more calls.
func (c *Client) connect(ctx context.Context) (retired <-chan struct{}) {
	var failed joinError
	began, pause := time.Now(), time.Millisecond/2
	for ctx.Err() == nil {
		conn := &clientConn{client: c, feeds: map[uint16]*feed{}, retired: make(chan struct{})}
		rand.Read(conn.session[:])
		err := conn.attempt(ctx, c.address, attemptTime, failed.leftFor, conn.attachFirst)
		if err == nil {
			c.warnOfFallback(failed, conn)
			return conn.retired
		}
		failed.note(err)
		longest := idlePause
		if c.noteObstacle(err) || time.Since(began) < promptTime {
			longest = promptPause
		}
		pause = min(2*pause, longest)
		c.pause(ctx, pause)
	}
	return nil
}

// pause lets a new call cut a long one short.
func (c *Client) pause(ctx context.Context, d time.Duration) {
	wanted := c.wanted
	if d <= promptPause {
		wanted = nil
	}
	select {
	case <-time.After(d):
	case <-wanted:
	case <-ctx.Done():
	}
}

// A joinError says that transports have failed with one server. The next attempt leaves them out, if it meets the same one.
type joinError struct {
	server     wire.ID
	transports wire.Transport
	cause      error
}

func (e *joinError) Error() string { return fmt.Sprintf("%v: %v", e.transports, e.cause) }

func (e *joinError) note(err error) {
	latest, ok := errors.AsType[*joinError](err)
	switch {
	case ok && latest.server == e.server:
		e.transports, e.cause = e.transports|latest.transports, latest.cause
	case ok:
		*e = *latest
	}
}

// leftFor takes those that have failed from the client's terms. Once none is left, all get another turn.
func (e *joinError) leftFor(offer wire.Offer, ours wire.Terms) wire.Transport {
	all := ours.Transports
	ours.Transports &^= e.transports
	if offer.Server != e.server || wire.Agree(offer.Terms, ours).Transport == 0 {
		*e = joinError{}
		return all
	}
	return ours.Transports
}

func (c *Client) warnOfFallback(failed joinError, conn *clientConn) {
	if failed.transports != 0 {
		c.links.Logger.Warn("volley: falling back to a slower transport",
			"server", c.address, "from", failed.transports, "to", conn.home, "reason", failed.cause)
	}
}

// A meeting is what a handshake has settled.
type meeting struct {
	wire.Agreement
	offer  wire.Offer
	remote address // with no name to look up
	epoch  uint32
}

// attempt makes one link, without the lock. choose picks among this end's transports, and attach is called with the lock held.
func (c *clientConn) attempt(ctx context.Context, at address, limit time.Duration,
	choose func(wire.Offer, wire.Terms) wire.Transport, attach func(bml.Carrier, meeting) (btl.Sink, error),
) error {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("the server has not answered in %v", limit))
	defer cancel()
	socket, err := at.dial(ctx, oob.DialTime(c.client.links.Timeout))
	if err != nil {
		return err
	}
	defer socket.Close()
	m := meeting{remote: at, epoch: c.attempts.Add(1) - 1}
	if at.network == "tcp" {
		m.remote.place = socket.RemoteAddr().String()
	}
	var failed error // also if the time has run out, since a transport may need all of it to fail
	err = oob.WithContext(ctx, socket, func() error {
		conn, err := c.client.introduce(socket, &m.offer)
		if err != nil {
			return err
		}
		request := wire.Request{Terms: c.client.terms(socket), Session: c.session, Epoch: m.epoch}
		request.Transports = choose(m.offer, request.Terms)
		m.Agreement, err = ask(conn, m.offer, request)
		if err != nil {
			return err
		}
		err = c.client.join(ctx, conn, secure.Client, m.Agreement, func(carrier bml.Carrier) (btl.Sink, error) { return attach(carrier, m) })
		if err != nil {
			failed = &joinError{m.offer.Server, m.Transport, err}
		}
		return failed
	})
	return cmp.Or(failed, err)
}

// dial limits the wait for a host, and not that for a name server.
func (a address) dial(ctx context.Context, limit time.Duration) (net.Conn, error) {
	var dialer net.Dialer
	if _, err := netip.ParseAddrPort(a.place); err == nil {
		dialer.Timeout = limit
	}
	return dialer.DialContext(ctx, a.network, a.place)
}

func refused(cause error) error { return fmt.Errorf("%w: %w", ErrRefused, cause) }

// introduce has the two ends prove who they are, without the lock.
func (c *Client) introduce(socket net.Conn, offer *wire.Offer) (*oob.Conn, error) {
	conn, err := c.secure(socket, secure.Client)
	if err != nil {
		return nil, judgeTLS(err)
	}
	// A server that has refused the certificate may have hung up by now. Its alert can still be read.
	_ = wire.Write(conn, wire.Hello{Magic: wire.Magic, Lowest: wire.Version, Highest: wire.Version, Proof: c.prove(conn, secure.Client)})
	switch welcome, err := wire.Read[wire.Welcome](conn); {
	case err != nil:
		return nil, judgeTLS(err)
	case welcome.Magic != wire.Magic:
		return nil, refused(errNoProtocol)
	case !c.verify(conn, welcome.Proof, secure.Server):
		return nil, refused(secure.ErrWrongSecret)
	case welcome.Verdict != wire.Accepted || welcome.Version != wire.Version:
		return nil, refused(fmt.Errorf("the server speaks version %d of the protocol, and this client version %d", welcome.Version, wire.Version))
	}
	*offer, err = wire.Read[wire.Offer](conn)
	return conn, err
}

// judgeTLS takes whatever is no fault of the socket for a refusal: an alert, a bad certificate, or another protocol.
func judgeTLS(err error) error {
	op, ofNet := errors.AsType[*net.OpError](err)
	if ofNet && (op.Op == "read" || op.Op == "write") || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return err
	}
	return refused(err)
}

// ask sends the request, unless it is hopeless.
func ask(conn *oob.Conn, offer wire.Offer, request wire.Request) (wire.Agreement, error) {
	agreed := wire.Agree(offer.Terms, request.Terms)
	if agreed.Transport == 0 {
		return agreed, refused(fmt.Errorf("no transport reaches the server: it has %v, and this client %v; see the parameters btl and encrypt",
			offer.Transports, request.Transports))
	}
	if err := wire.Write(conn, request); err != nil {
		return agreed, err
	}
	verdict, err := wire.Read[wire.Verdict](conn)
	if err != nil || verdict == wire.Accepted {
		return agreed, err
	}
	return agreed, cmp.Or(refusals[verdict], wire.ErrCorrupt)
}

func (c *clientConn) attachFirst(carrier bml.Carrier, m meeting) (btl.Sink, error) {
	if c.client.closed != nil {
		return nil, c.client.closed
	}
	if m.Mended {
		carrier.Redial = c.redial
	}
	c.server, c.remote, c.home, c.window = m.offer.Server, m.remote, m.Transport, int(min(m.offer.Window, math.MaxInt))
	c.ctx, c.cancel = context.WithCancel(context.Background())
	sink := c.open(&c.client.end, carrier, c, m.offer.Terms, m.Agreement, c.client.address.String())
	c.client.adopt(c)
	return sink, nil
}

func (c *clientConn) attachSuccessor(carrier bml.Carrier, m meeting) (btl.Sink, error) {
	carrier.Redial = c.redial
	sink, err := c.resume(carrier, m.epoch)
	if err == nil && m.Transport != c.home && !c.returning {
		c.returning = true
		c.end.links.Go(c.returnHome)
	}
	return sink, err
}

// redial goes on over TCP if it can, since finding an RDMA path that works may take seconds. It runs without the lock.
func (c *clientConn) redial(ctx context.Context) error {
	limit := resumeTime
	if c.client.transports()&wire.TCP == 0 {
		limit = attemptTime
	}
	err := c.attempt(ctx, c.remote, limit, func(offer wire.Offer, ours wire.Terms) wire.Transport {
		return cmp.Or(offer.Transports&ours.Transports&wire.TCP, c.home)
	}, c.attachSuccessor)
	for _, evidence := range []error{syscall.ECONNREFUSED, syscall.ENOENT, refusals[wire.UnknownSession]} {
		if errors.Is(err, evidence) {
			return oob.Mark(err, btl.ErrGone)
		}
	}
	return err
}

// returnHome runs without the lock, until the session is on its first transport again or has ended.
func (c *clientConn) returnHome() {
	for pause := firstReturn; core.Pause(c.ctx, pause); pause = min(2*pause, slowestReturn) {
		err := c.attempt(c.ctx, c.remote, attemptTime, func(wire.Offer, wire.Terms) wire.Transport { return c.home },
			func(carrier bml.Carrier, m meeting) (btl.Sink, error) {
				sink, err := c.attachSuccessor(carrier, m)
				c.returning = err != nil
				return sink, err
			})
		if err == nil {
			return
		}
	}
}
