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
const keeperRole, rankRole = 0, 1

const (
	firstPause, longestPause = 5 * time.Millisecond, time.Second // between calls to rank 0
	callTime                 = 3 * patience
)

var errRefused = errors.New("refused")

func newConnector(self core.Name, secret []byte, join func(conn net.Conn, caller int) error) *oob.Connector {
	return oob.NewConnector(oob.Config{
		Self: self, Service: "rendezvous",
		Secret: func(context.Context, uint64) ([]byte, error) { return secret, nil },
		Join:   func(_ context.Context, conn net.Conn, id oob.ConnID, _ bool) error { return join(conn, id.Peer.Rank) },
	})
}

// call makes one attempt to be admitted by a keeper, and returns its welcome.
func (c *Config) call(ctx context.Context, address string, job uint64) (l *link, reply message, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTime)
	defer cancel()
	connector := newConnector(core.Name{Job: rankRole, Rank: c.Rank}, c.Secret, func(conn net.Conn, _ int) (err error) {
		l = newLink(conn)
		l.send(message{Kind: hello, Size: c.Size, Job: job})
		if reply, err = l.receive(); err == nil && reply.Kind != welcome {
			err = fmt.Errorf("%w: %s", errRefused, reply.Text)
		}
		if err != nil {
			conn.Close()
		}
		return err
	})
	defer connector.Close()
	// An id of its own lets a second claimant of a rank get far enough to be told what is wrong.
	id := oob.ConnID{Peer: core.Name{Job: keeperRole}, Rail: int(rand.Int32())}
	return l, reply, connector.Connect(ctx, id, []oob.Candidate{{Network: "tcp", Address: address}})
}

// callUntilAnswered calls rank 0, whose name may not resolve yet and which may not have started.
func (c *Config) callUntilAnswered(ctx context.Context, address string) (*link, message, error) {
	limited, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	var last error
	for pause := firstPause; limited.Err() == nil; pause = min(2*pause, longestPause) {
		l, reply, err := c.call(limited, address, 0)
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
	// The last error is only quoted: it may say that a peer is gone, and none has been.
	return nil, message{}, fmt.Errorf("rank 0 did not answer within %v (%s); the last attempt gave %q", c.Timeout, envTimeout, fmt.Sprint(last))
}
