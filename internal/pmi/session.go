package pmi

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/volley/volley/internal/core"
)

// How long a rank that is leaving waits for a launcher that does not answer.
const (
	finalizeTimeout = 5 * time.Second
	abortTimeout    = time.Second
)

// untilEnded is the wait for volley's own launcher, which ends the rank if it cannot answer.
const untilEnded = 100 * 365 * 24 * time.Hour

// A session pairs requests with replies, in either version of the protocol. It is safe for
// concurrent use.
type session struct {
	conn  io.ReadWriteCloser
	frame func(request string) string

	// Launchers take one request at a time. The token in turn is taken before a request is sent
	// and put back when its reply arrives, whether or not the caller still waits.
	turn      chan struct{}
	asked     chan chan<- message // where the reply to the open request goes
	inBarrier atomic.Bool
	finalized atomic.Bool // the last request has had its turn

	patience atomic.Int64 // the time.Duration for which the last requests wait

	broken chan struct{} // closed when receive returns
	cause  error         // why it returned

	closing  sync.Once
	closed   atomic.Bool
	closeErr error
}

// newSession takes over conn, from which next reads a reply.
func newSession(conn io.ReadWriteCloser, frame func(string) string, next func() (message, error)) *session {
	s := &session{
		conn:   conn,
		frame:  frame,
		turn:   make(chan struct{}, 1),
		asked:  make(chan chan<- message, 1),
		broken: make(chan struct{}),
	}
	s.turn <- struct{}{}
	s.patience.Store(int64(finalizeTimeout))
	go func() {
		s.cause = s.receive(next)
		close(s.broken)
	}()
	return s
}

// exchangeLines sends a line before there is a session, and reads count lines. It closes conn if ctx ends.
func exchangeLines(ctx context.Context, conn io.WriteCloser, lines reader, request string, count int) ([]message, error) {
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	_, err := io.WriteString(conn, frameLine(request))
	replies := make([]message, count)
	for i := 0; i < count && err == nil; i++ {
		replies[i], err = lines.next()
	}
	if !stop() {
		return nil, ctx.Err()
	}
	if err != nil {
		return nil, fmt.Errorf("greeting the launcher: %w", err)
	}
	return replies, nil
}

func (s *session) barrier(ctx context.Context, request, want string) error {
	unfinished := s.inBarrier.Swap(true)
	if err := s.awaitTurn(ctx); err != nil {
		s.inBarrier.Store(unfinished)
		return err
	}
	_, err := s.mustAskInTurn(ctx, request, want)
	s.inBarrier.Store(err != nil)
	return err
}

// abort sends a request that has no reply, and gives the launcher time to act on it.
func (s *session) abort(request string, timeout time.Duration) {
	if _, err := io.WriteString(s.conn, s.frame(request)); err != nil {
		return
	}
	select {
	case <-s.broken:
	case <-time.After(timeout):
	}
}

// finalize sends the last request, and fails the calls that still wait. A rank whose barrier is
// unfinished cannot send one, and only hangs up.
func (s *session) finalize(request, want string) error {
	s.closing.Do(func() {
		if !s.inBarrier.Load() {
			ctx, cancel := s.bound()
			defer cancel()
			s.closeErr = s.awaitTurn(ctx)
			if s.closeErr == nil {
				s.finalized.Store(true)
				_, s.closeErr = s.mustAskInTurn(ctx, request, want)
			}
		}
		s.hangUp()
	})
	return s.closeErr
}

// SetFailureTimeout implements [Launcher].
func (s *session) SetFailureTimeout(timeout time.Duration) {
	s.patience.Store(max(s.patience.Load(), int64(LongestSilence(timeout))))
}

// bound limits the wait of a request whose caller has no context.
func (s *session) bound() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), time.Duration(s.patience.Load()))
}

// Lost implements [Launcher].
func (s *session) Lost() <-chan struct{} { return s.broken }

func (s *session) hangUp() {
	s.closed.Store(true)
	s.conn.Close()
	<-s.broken
}

// mustAsk is ask for a request that must not be refused.
func (s *session) mustAsk(ctx context.Context, request, want string) (message, error) {
	if err := s.awaitTurn(ctx); err != nil {
		return nil, err
	}
	return s.mustAskInTurn(ctx, request, want)
}

func (s *session) mustAskInTurn(ctx context.Context, request, want string) (message, error) {
	reply, err := s.askInTurn(ctx, request, want)
	if err == nil && reply.refused() {
		command := request[:strings.IndexAny(request+" ", " ;")]
		return nil, fmt.Errorf("the launcher refused %s: %.80q (code %.8q)", command, cmp.Or(reply["msg"], reply["errmsg"]), reply["rc"])
	}
	return reply, err
}

// ask sends a request and returns the reply, whose command must be want.
func (s *session) ask(ctx context.Context, request, want string) (message, error) {
	if err := s.awaitTurn(ctx); err != nil {
		return nil, err
	}
	return s.askInTurn(ctx, request, want)
}

// awaitTurn takes the token, after which the caller must send a request.
func (s *session) awaitTurn(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case <-s.turn:
		if s.finalized.Load() { // a launcher takes any later request for a fault
			s.turn <- struct{}{}
			return core.ErrClosed
		}
		return nil
	case <-s.broken:
		return s.lost(s.cause)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *session) askInTurn(ctx context.Context, request, want string) (message, error) {
	replies := make(chan message, 1)
	s.asked <- replies
	// One request fits in any socket's buffer, so this does not block.
	if _, err := io.WriteString(s.conn, s.frame(request)); err != nil {
		s.conn.Close()
		return nil, s.lost(err)
	}
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case reply := <-replies:
		return expect(reply, want)
	case <-s.broken:
		if len(replies) > 0 { // the launcher answered, then hung up
			return expect(<-replies, want)
		}
		return nil, s.lost(s.cause)
	}
}

func expect(reply message, want string) (message, error) {
	if reply["cmd"] != want {
		return nil, fmt.Errorf("%w: the launcher sent %.40q in place of %s", errMalformed, reply["cmd"], want)
	}
	return reply, nil
}

func (s *session) lost(cause error) error {
	if s.closed.Load() {
		return core.ErrClosed
	}
	return fmt.Errorf("lost the connection to the launcher: %w", cause)
}

// receive hands each reply to the request that it answers, until the connection fails.
func (s *session) receive(next func() (message, error)) error {
	for {
		reply, err := next()
		if err != nil {
			return err
		}
		select {
		case replies := <-s.asked:
			replies <- reply
			s.turn <- struct{}{}
		default:
			return fmt.Errorf("%w: nothing asked for %.40q", errMalformed, reply["cmd"])
		}
	}
}
