package oob

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/volley/volley/btl"
)

const (
	headStart   = 100 * time.Millisecond // of each candidate over the next
	redials     = 2                      // after being cut off, as by a listener with too many pending handshakes
	redialPause = 5 * time.Millisecond
)

// race returns the first connection to authenticate, having closed all others.
func (c *Connector) race(ctx context.Context, id ConnID, secret []byte, candidates []Candidate) (net.Conn, Candidate, error) {
	if len(candidates) == 0 {
		return nil, Candidate{}, errors.New("the peer has no address to try")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	conns, errs := make([]net.Conn, len(candidates)), make([]error, len(candidates))
	finished := make(chan int)
	winner := -1
	for started, running := 0, 0; ; {
		var next <-chan time.Time
		if winner < 0 && started < len(candidates) {
			go func(i int) {
				conns[i], errs[i] = c.reach(ctx, id, secret, candidates[i])
				finished <- i
			}(started)
			started++
			running++
			next = time.After(headStart)
		}
		if running == 0 {
			break
		}
		select {
		case <-next:
		case i := <-finished:
			running--
			if errs[i] == nil && winner < 0 {
				winner = i
				cancel()
			} else if errs[i] == nil {
				conns[i].Close()
			}
		}
	}
	if winner < 0 {
		return nil, Candidate{}, explain(candidates, errs)
	}
	return conns[winner], candidates[winner], nil
}

// reach returns an authenticated connection to one candidate.
func (c *Connector) reach(ctx context.Context, id ConnID, secret []byte, at Candidate) (net.Conn, error) {
	ctx, cancel := at.bound(ctx)
	defer cancel()
	for cutOffs := 0; ; {
		conn, err := new(net.Dialer).DialContext(ctx, at.Network, at.Address)
		if err == nil {
			err = withContext(ctx, conn, func() error { return c.config.dialHandshake(conn, id, secret) })
			if err == nil {
				return conn, nil
			}
			conn.Close()
		}
		switch {
		case errors.Is(err, syscall.EAGAIN): // a Unix listener's queue is full
		case errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded):
			<-ctx.Done() // a dial can see the deadline a moment before its context does
		case isCutOff(err) && cutOffs < redials:
			cutOffs++
		default:
			return nil, err
		}
		if !pause(ctx, redialPause) {
			return nil, context.Cause(ctx)
		}
	}
}

// explain joins the failures of all candidates. The peer counts as gone only if it is absent from all of them, since
// one address alone may lead to some other host.
func explain(candidates []Candidate, errs []error) (all error) {
	for i, err := range errs {
		if op, ok := errors.AsType[*net.OpError](err); ok {
			err = op.Err // without the addresses
		}
		err = candidates[i].failed(err)
		if all != nil {
			err = fmt.Errorf("%w; %w", all, err)
		}
		all = err
	}
	if slices.ContainsFunc(errs, func(err error) bool { return !isAbsent(err) }) {
		return all
	}
	return fmt.Errorf("%w: %w", btl.ErrGone, all)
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
