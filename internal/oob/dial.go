package oob

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/secure"
)

const (
	headStart   = 100 * time.Millisecond // of each candidate over the next
	redials     = 2                      // after being cut off, as by a listener with too many pending handshakes
	redialPause = 5 * time.Millisecond
	// leastDialTime outlasts the second after which a kernel repeats its first packet, or its question for the host's address.
	leastDialTime = 1100 * time.Millisecond
)

// ErrEnded marks evidence that the other end of a line is no more.
var ErrEnded = errors.New("the peer has given up the link")

// A dialResult is the outcome of one try at a candidate.
type dialResult struct {
	index int
	conn  *Conn
	err   error
}

// tierTime is how long a connection is held back for one of a lower tier. It outlasts a lost packet, unless that would delay the
// mending of a link until the peer gives up.
func (c *Config) tierTime() time.Duration {
	if c.Timeout == 0 {
		return leastDialTime
	}
	return min(leastDialTime, c.Timeout/4)
}

// awaitsBetter reports whether any candidate of a lower tier has yet to fail.
func awaitsBetter(candidates []Candidate, errs []error, tier int) bool {
	for i, at := range candidates {
		if at.Tier < tier && errs[i] == nil {
			return true
		}
	}
	return false
}

// race returns the first connection to authenticate in the best tier that works, having closed all others.
// It ends when all candidates have failed, or the peer is absent from a proven one. One that has accepted may stay silent for
// ever, as a stopped peer does but a stranger can too. So meanwhile the others are tried again.
func (c *Connector) race(ctx context.Context, s *slot, secret []byte, candidates []Candidate) (*Conn, Candidate, error) {
	if len(candidates) == 0 {
		return nil, Candidate{}, errors.New("the peer has no address to try")
	}
	if ctx.Err() != nil {
		return nil, Candidate{}, context.Cause(ctx)
	}
	if len(candidates) == 1 {
		return c.reachOnly(ctx, s, secret, candidates[0])
	}
	var runners sync.WaitGroup
	defer runners.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results := make(chan dialResult)
	var best dialResult // the connection that is held back, if there is one
	var overdue <-chan time.Time
	errs := make([]error, len(candidates))
	for started := 0; slices.Contains(errs, nil) || best.conn != nil; {
		var next <-chan time.Time
		if i := started; i < len(candidates) {
			runners.Go(func() { c.keepReaching(ctx, s, secret, candidates[i], i, results) })
			started, next = i+1, time.After(headStart)
		}
		select {
		case <-next:
		case <-overdue:
			return best.conn, candidates[best.index], nil
		case <-ctx.Done():
			best.discard()
			return nil, Candidate{}, context.Cause(ctx)
		case r := <-results:
			switch at := candidates[r.index]; {
			case at.Proven && isAbsent(r.err) && best.conn == nil:
				return nil, Candidate{}, Mark(at.failed(r.err), ErrEnded)
			case r.err != nil:
				errs[r.index] = r.err
			case best.conn == nil:
				best, overdue = r, time.After(c.config.tierTime())
			case at.Tier < candidates[best.index].Tier:
				best.discard()
				best = r
			default:
				r.discard()
			}
		}
		if best.conn != nil && !awaitsBetter(candidates, errs, candidates[best.index].Tier) {
			return best.conn, candidates[best.index], nil
		}
	}
	return nil, Candidate{}, explain(candidates, errs)
}

// reachOnly is race for one candidate, which needs no goroutine or timer.
func (c *Connector) reachOnly(ctx context.Context, s *slot, secret []byte, at Candidate) (*Conn, Candidate, error) {
	switch conn, err := c.reach(ctx, s, secret, at); {
	case err == nil:
		return conn, at, nil
	case ctx.Err() != nil:
		return nil, at, context.Cause(ctx)
	case at.Proven && isAbsent(err):
		return nil, at, Mark(at.failed(err), ErrEnded)
	default:
		return nil, at, explain([]Candidate{at}, []error{err})
	}
}

func (r dialResult) discard() {
	if r.err == nil && r.conn != nil {
		r.conn.Close()
	}
}

// keepReaching reports each try at a candidate, until one succeeds or ctx ends.
func (c *Connector) keepReaching(ctx context.Context, s *slot, secret []byte, at Candidate, index int, results chan<- dialResult) {
	for pause := redialPause; ctx.Err() == nil; pause = min(2*pause, leastDialTime) {
		r := dialResult{index: index}
		r.conn, r.err = c.reach(ctx, s, secret, at)
		select {
		case results <- r:
		case <-ctx.Done():
			r.discard()
		}
		if r.err == nil {
			return
		}
		core.Pause(ctx, pause)
	}
}

// reach returns an authenticated connection to one candidate.
func (c *Connector) reach(ctx context.Context, s *slot, secret []byte, at Candidate) (*Conn, error) {
	for cutOffs, began := 0, time.Now(); ; {
		conn, err := c.open(ctx, s, secret, at)
		switch {
		case err == nil:
			return conn, nil
		case errors.Is(err, syscall.EAGAIN) && (!c.config.Heartbeats || time.Since(began) < c.config.Timeout): // a Unix listener's queue is full
		case isCutOff(err) && cutOffs < redials:
			cutOffs++
		default:
			return nil, err
		}
		if !core.Pause(ctx, redialPause) {
			return nil, context.Cause(ctx)
		}
	}
}

func (c *Connector) open(ctx context.Context, s *slot, secret []byte, at Candidate) (conn *Conn, err error) {
	socket, err := c.config.dialSocket(ctx, at)
	if err != nil {
		return nil, err
	}
	w := c.config.watch(ctx, socket, 0)
	defer w.stop()
	err = WithContext(w.ctx, socket, func() (err error) {
		conn, err = c.bind(socket, secure.Client)
		if err != nil {
			return err
		}
		return c.introduce(conn, s, secret, w.heard)
	})
	if err != nil {
		socket.Close()
	}
	return conn, err
}

// Probe reports whether a connection is accepted at a candidate. Unless key is nil, that must be by the process which has it.
func (c *Connector) Probe(at Candidate, key *secure.Fingerprint) bool {
	if !c.enter() {
		return false
	}
	defer c.tasks.Done()
	ctx, cancel := context.WithTimeout(c.ctx, handshakeTimeout)
	defer cancel()
	socket, err := c.config.dialSocket(ctx, at)
	if err != nil {
		return key == nil && isCutOff(err) // a reset comes after the connection was accepted
	}
	defer socket.Close()
	if key == nil {
		return true
	}
	defer interruptOn(ctx, socket, 0)()
	conn, err := c.key.Handshake(socket, secure.Client)
	return err == nil && conn.Peer == *key
}

// DialTime is how long to wait for a host to accept. A new attempt is better than the kernel's, whose pauses double.
func DialTime(timeout time.Duration) time.Duration { return max(timeout/10, leastDialTime) }

func (c *Config) dialSocket(ctx context.Context, at Candidate) (net.Conn, error) {
	if at.Network == "unix" {
		return dialUnix(at)
	}
	var dialer net.Dialer
	if c.Timeout > 0 {
		dialer.Timeout = DialTime(c.Timeout)
	}
	conn, err := dialer.DialContext(ctx, at.Network, at.Address)
	err = withoutAddresses(err)
	address, _ := netip.ParseAddrPort(at.Address)
	switch {
	case err == nil || address.Addr().IsLoopback() && isAbsent(err):
		return conn, err
	case ctx.Err() == nil && isAny(err, context.DeadlineExceeded, os.ErrDeadlineExceeded):
		err = fmt.Errorf("no answer in %v", dialer.Timeout)
	}
	return nil, Mark(err, btl.ErrPassing)
}

// dialUnix never waits: a listener's queue has room, or the error is EAGAIN.
func dialUnix(at Candidate) (net.Conn, error) {
	conn, err := net.DialUnix(at.Network, nil, &net.UnixAddr{Net: at.Network, Name: at.Address})
	if err != nil {
		return nil, withoutAddresses(err)
	}
	return conn, nil
}

func withoutAddresses(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}

// Mark returns an error that reads like err, and also matches class.
func Mark(err, class error) error { return marked{err, class} }

type marked struct {
	error
	class error
}

func (m marked) Unwrap() []error { return []error{m.error, m.class} }

// explain joins the failures of all candidates. The peer counts as gone only if it is absent from all of them, since
// one address alone may lead to some other host.
func explain(candidates []Candidate, errs []error) (all error) {
	for i, err := range errs {
		err = candidates[i].failed(err)
		if all != nil {
			err = fmt.Errorf("%w; %w", all, err)
		}
		all = err
	}
	if slices.ContainsFunc(errs, func(err error) bool { return !isAbsent(err) }) {
		return all
	}
	return Mark(all, btl.ErrGone)
}

func isCutOff(err error) bool {
	return isAny(err, io.EOF, io.ErrUnexpectedEOF, syscall.ECONNRESET, syscall.EPIPE)
}

func isAbsent(err error) bool {
	return isAny(err, syscall.ECONNREFUSED, syscall.ENOENT, errForeign, errOtherName)
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}
