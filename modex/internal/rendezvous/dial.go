package rendezvous

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"time"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/oob"
)

// The job has no number yet when a rank first calls, so the handshake uses these in its place.
const serverRole, rankRole = 0, 1

const (
	firstPause, longestPause = 5 * time.Millisecond, time.Second // between calls to rank 0
	dialTimeout              = 3 * stepTimeout
)

var errRefused = errors.New("refused")

func newConnector(self core.Name, secret []byte, join func(conn net.Conn, caller int) error) *oob.Connector {
	return oob.NewConnector(oob.Config{
		Self: self, Service: "rendezvous",
		Secret: func(context.Context, uint64) ([]byte, error) { return secret, nil },
		Join:   func(_ context.Context, conn net.Conn, id oob.ConnID, _ bool) error { return join(conn, id.Peer.Rank) },
	})
}

// dial makes one attempt to be admitted by a server, and returns its welcome.
func (c *Config) dial(ctx context.Context, address string, job uint64) (l *link, reply message, err error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	connector := newConnector(core.Name{Job: rankRole, Rank: c.Rank}, c.Secret, func(conn net.Conn, _ int) (err error) {
		l = newLink(conn)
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
	return l, reply, connector.Connect(ctx, id, []oob.Candidate{{Network: "tcp", Address: address}})
}

// dialUntilAnswered calls rank 0, whose name may not resolve yet and which may not have started.
func (c *Config) dialUntilAnswered(ctx context.Context, address string) (*link, message, error) {
	limited, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	var last error
	for pause := firstPause; limited.Err() == nil; pause = min(2*pause, longestPause) {
		l, reply, err := c.dial(limited, address, 0)
		switch {
		case err == nil || errors.Is(err, errRefused):
			return l, reply, err
		case oob.IsWrongSecret(err):
			return nil, message{}, fmt.Errorf("%w; is another job using this address?", err)
		case last == nil || limited.Err() == nil:
			last = err
		}
		select {
		case <-time.After(pause/2 + rand.N(pause/2)):
		case <-limited.Done():
		}
	}
	if ctx.Err() != nil {
		return nil, message{}, fmt.Errorf("waiting for rank 0 at %s: %w", address, ctx.Err())
	}
	// The last error is quoted and not wrapped, since it may be btl.ErrGone although no peer has gone.
	return nil, message{}, fmt.Errorf("rank 0 did not answer within %v (%s); the last attempt gave %q", c.Timeout, envTimeout, fmt.Sprint(last))
}
