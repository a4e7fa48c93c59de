package rendezvous

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"syscall"
	"time"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/secure"
	"github.com/volley/volley/internal/sys"
)

// The job has no number yet when a rank first calls, so the handshake uses these in its place.
const serverRole, rankRole = 0, 1

const (
	firstPause, longestPause = 5 * time.Millisecond, time.Second // between attempts
	dialTimeout              = 3 * stepTimeout
)

var errRefused = errors.New("refused")

func newConnector(self core.Name, secret []byte, join func(conn *oob.Conn, caller int) error) *oob.Connector {
	return oob.NewConnector(oob.Config{
		Self: self, Service: "rendezvous",
		Secret: func(context.Context, uint64) ([]byte, error) { return secret, nil },
		Join:   func(_ context.Context, conn *oob.Conn, id oob.ConnID, _ bool) error { return join(conn, id.Peer.Rank) },
	})
}

// dial makes one attempt to be admitted by a server, and returns its welcome.
func (c *Config) dial(ctx context.Context, address string, job uint64) (l *link, reply message, err error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	candidates, err := resolve(ctx, address)
	if err != nil {
		return nil, reply, err
	}
	connector := newConnector(core.Name{Job: rankRole, Rank: c.Rank}, c.Secret, func(conn *oob.Conn, _ int) (err error) {
		l = newLink(conn.Conn, conn.TLS)
		l.send(message{Kind: hello, Size: c.Size, Job: job})
		reply, err = l.receive()
		if err == nil && reply.Kind != welcome {
			err = fmt.Errorf("%w: %s", errRefused, reply.Text)
		}
		if err != nil {
			conn.Close()
		}
		return err
	})
	defer connector.Close()
	// A random rail lets a second process with the same rank connect, so that it can be told what is wrong.
	id := oob.ConnID{Peer: core.Name{Job: serverRole}, Rail: int(rand.Int32())}
	err = connector.Connect(ctx, id, candidates)
	return l, reply, err
}

// resolve returns all of a name's addresses, so that a stranger who listens at one keeps nobody from the others.
func resolve(ctx context.Context, address string) (candidates []oob.Candidate, err error) {
	host, port, _ := net.SplitHostPort(address) // it has been checked
	ips := []string{""}                         // rank 0 calls its own listener on every interface
	if host != "" {
		ips, err = net.DefaultResolver.LookupHost(ctx, host)
	}
	for _, ip := range ips {
		candidates = append(candidates, oob.Candidate{Network: "tcp", Address: net.JoinHostPort(ip, port)})
	}
	return candidates, err
}

// attempts yields at once, and then after ever longer pauses, until ctx ends.
func attempts(ctx context.Context) func(yield func() bool) {
	return func(yield func() bool) {
		for pause := firstPause; yield(); pause = min(2*pause, longestPause) {
			if !core.Pause(ctx, pause/2+rand.N(pause/2)) {
				return
			}
		}
	}
}

// listenUntilFree starts rank 0's server. An earlier job may still hold the port, and descriptors may be short.
func (c *Config) listenUntilFree(ctx context.Context, address string, distributed bool) (s *server, err error) {
	limited, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	for range attempts(limited) {
		s, err = c.listen(address, 1+rand.Uint64N(math.MaxUint64), distributed, nil)
		if !errors.Is(err, syscall.EADDRINUSE) && !sys.OutOfDescriptors(err) {
			return s, err
		}
	}
	if ctx.Err() != nil {
		return nil, fmt.Errorf("%w; the last attempt gave: %w", ctx.Err(), err)
	}
	return nil, fmt.Errorf("it could not within %v (%s): %w", c.Timeout, envTimeout, err)
}

// dialUntilAdmitted calls rank 0, whose name may not resolve yet and which may not have started. No refusal is final,
// since it may come from the rank 0 of an earlier job.
func (c *Config) dialUntilAdmitted(ctx context.Context, address string) (*link, message, error) {
	limited, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	var refusal, last error
	for range attempts(limited) {
		l, reply, err := c.dial(limited, address, 0)
		switch {
		case err == nil:
			return l, reply, nil
		case errors.Is(err, errRefused):
			refusal, last = err, nil
		case errors.Is(err, secure.ErrWrongSecret):
			refusal, last = fmt.Errorf("%w; is another job using this address?", err), nil
		case limited.Err() == nil || cmp.Or(refusal, last) == nil:
			last = err
		}
	}
	// The errors are quoted and not wrapped, since one may be btl.ErrGone although no peer has gone.
	what, why := "answer", ""
	if refusal != nil {
		what, why = "admit this rank", "; the last refusal was: "+refusal.Error()
	}
	if last != nil {
		why += fmt.Sprintf("; the last attempt gave %q", last.Error())
	}
	if ctx.Err() != nil {
		return nil, message{}, fmt.Errorf("waiting for rank 0 at %s: %w%s", address, ctx.Err(), why)
	}
	return nil, message{}, fmt.Errorf("rank 0 did not %s within %v (%s)%s", what, c.Timeout, envTimeout, why)
}

// redial attaches a link to a server of this member's job. It tries until that has gone, or an outage has lasted too long.
func (m *Member) redial(address string, serverRank int) (err error) {
	deadline := time.Now().Add(m.patience())
	for range attempts(m.ctx) {
		isLast := time.Now().After(deadline) // looked at first, since this process may be stopped during an attempt
		var l *link
		l, _, err = m.config.dial(m.ctx, address, m.job)
		if err == nil {
			m.attach(l, serverRank)
		}
		if err == nil || isLast || errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, errRefused) {
			break
		}
	}
	return err
}
