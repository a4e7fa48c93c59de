package oob

import (
	"context"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/testing/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var testSecret = []byte("the job's secret")

// testJob is random, as real jobs are. A port that one run of the tests has closed may be taken by another.
var testJob = rand.Uint64()

func name(rank int) core.Name { return core.Name{Job: testJob, Rank: rank} }

// A testPeer is a connector with a listener, which remembers its calls of Join.
type testPeer struct {
	*Connector
	at Candidate

	mu    sync.Mutex
	joins []*Conn
}

func listen(t *testing.T) (net.Listener, Candidate) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener, Candidate{Network: "tcp", Address: listener.Addr().String()}
}

func newPeer(t *testing.T, rank int, changes ...func(*Connector)) *testPeer {
	s := newUnreachablePeer(t, rank, changes...)
	var listener net.Listener
	listener, s.at = listen(t)
	s.Serve(listener)
	return s
}

func newUnreachablePeer(t *testing.T, rank int, changes ...func(*Connector)) *testPeer {
	s := &testPeer{}
	s.Connector = NewConnector(Config{
		Self:    name(rank),
		Service: "test",
		Secret:  func(context.Context, uint64) ([]byte, error) { return testSecret, nil },
		Join: func(_ context.Context, conn *Conn, _ ConnID, dialed bool) error {
			s.mu.Lock()
			s.joins = append(s.joins, conn)
			s.mu.Unlock()
			return exchange(conn, dialed)
		},
	})
	for _, change := range changes {
		change(s.Connector)
	}
	t.Cleanup(func() {
		s.Close()
		for _, conn := range s.joins {
			conn.Close()
		}
	})
	return s
}

// exchange follows the convention for Join.
func exchange(conn net.Conn, dialed bool) error {
	if dialed {
		if err := send(conn, yes); err != nil {
			return err
		}
	}
	if _, err := receive[byte](conn); err != nil || dialed {
		return err
	}
	return send(conn, yes)
}

func (s *testPeer) dial(ctx context.Context, peer *testPeer) error {
	return s.Connect(ctx, ConnID{Peer: peer.config.Self}, []Candidate{peer.at})
}

func (s *testPeer) joined() []*Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.joins
}

// fakeServer runs serve on each connection to a new address.
func fakeServer(t *testing.T, serve func(net.Conn)) Candidate {
	listener, at := listen(t)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			serve(conn)
			conn.Close()
		}
	}()
	return at
}

// refusing returns an address where nobody listens. It is the near end of a connection, since a port that
// was merely closed can go to the next listener.
func refusing(t *testing.T) Candidate {
	_, far := listen(t)
	conn, err := net.Dial(far.Network, far.Address)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return Candidate{Network: far.Network, Address: conn.LocalAddr().String()}
}

func dialRaw(t *testing.T, s *testPeer) net.Conn {
	conn, err := net.Dial(s.at.Network, s.at.Address)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

// untilDropped returns all that arrives before the other end closes.
func untilDropped(t *testing.T, conn net.Conn) []byte {
	defer interruptOn(testenv.Watchdog(t), conn, 0)()
	heard, err := io.ReadAll(conn)
	require.True(t, err == nil || isCutOff(err), "%v", err)
	return heard
}
