// Package inet makes authenticated TCP connections between the processes of a job: it picks the
// addresses to listen on, publishes them, and ranks a peer's. The tcp transport sends its frames
// over these connections, and the verbs transport sets its links up through them.
package inet

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/param"
)

// MaxRails is the most connections that one service has to one peer.
const MaxRails = 16

var interfacesParam = param.New("tcp_if", "",
	"Interfaces or CIDRs to listen on (eth0,10.1.0.0/16) or not to (^docker0). Unset: loopback, and all others if the job spans hosts.", parseInterfaces)

// A Station is one process's end of one service.
type Station struct {
	board       *oob.Board
	place       place
	timeout     time.Duration
	distributed bool
	logger      *slog.Logger

	// From Listen on.
	filter param.Filter
	rails  int
	record []byte
}

// NewStation returns a station that listens nowhere yet. join is as in [oob.Config].
func NewStation(host btl.Host, service string, join func(context.Context, net.Conn, oob.Line, bool) error) *Station {
	return &Station{
		board: oob.NewBoard(oob.Config{Self: host.Self, Service: service, Secret: host.Secret, Logger: host.Logger, Join: join}),
		place: here(), timeout: host.Timeout, distributed: host.Distributed, logger: host.Logger,
	}
}

// Listen starts to answer calls, and returns the record to publish.
func (s *Station) Listen(params param.Values, rails int) ([]byte, error) {
	s.filter, s.rails = interfacesParam.Get(params), rails
	return s.listen()
}

// Widen is [btl.Widener.Widen].
func (s *Station) Widen() ([]byte, error) {
	if s.distributed || s.filter.Names != nil || s.filter.Exclude {
		return s.record, nil
	}
	s.distributed = true
	return s.listen()
}

// Forget is [btl.Forgetter.Forget].
func (s *Station) Forget(peer btl.Name) { s.board.Forget(peer) }

func (s *Station) listen() ([]byte, error) {
	listeners, err := listen(s.filter, s.distributed, s.logger)
	if err != nil {
		return nil, err
	}
	published := Record{Rails: s.rails, place: s.place}
	for _, listener := range listeners {
		published.Addresses = append(published.Addresses, addressOf(listener.Addr()))
		s.board.Serve(listener)
	}
	s.record = published.Encode()
	return s.record, nil
}

// Connect is [oob.Board.Connect] to the addresses in a peer's record.
func (s *Station) Connect(ctx context.Context, line oob.Line, r Record) error {
	// Even with nowhere to dial, the peer may have dialled this process.
	candidates, unusable := s.candidates(r)
	err := s.board.Connect(ctx, line, candidates)
	if err != nil && unusable != nil {
		return fmt.Errorf("%w: %w", err, unusable)
	}
	return err
}

// IsLocal reports whether conn is over loopback.
func IsLocal(conn net.Conn) bool { return addressOf(conn.RemoteAddr()).Addr().IsLoopback() }

// Impatient makes a join's reads fail after a time, unless conn is over loopback or stop is called.
func Impatient(conn net.Conn, after time.Duration) (stop func()) {
	if after <= 0 || IsLocal(conn) {
		return func() {}
	}
	// A deadline set here and now could undo the one with which the board interrupts a join.
	timer := time.AfterFunc(after, func() { _ = conn.SetReadDeadline(time.Now()) })
	return func() { timer.Stop() }
}

// Close is [oob.Board.Close].
func (s *Station) Close() { s.board.Close() }
