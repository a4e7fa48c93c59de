// Package oob ("out of band") makes authenticated connections between two processes, on which transports build their
// links. Those over TCP are encrypted. It hands the transport at each end exactly one connection for each [ConnID],
// however many addresses are tried and even if both sides dial at once.
package oob

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/secure"
)

// A ConnID names one of the connections to a peer. Both ends use the same Rail and Epoch. A connection takes the place of
// those with the same Rail and an earlier Epoch.
type ConnID struct {
	Peer  core.Name
	Rail  int
	Epoch uint32
}

// A Candidate is an address at which the peer may be listening.
type Candidate struct {
	Network, Address string
	// Tier is higher for an address that is less wanted. A connection there is used only once those of lower tiers have failed, or
	// have had time to.
	Tier int
	// Proven says that the peer has accepted a connection from this process there. So no firewall is the cause of a refusal,
	// and Connect then fails at once with ErrEnded.
	Proven bool
	// Local says that the peer shares this process's network namespace. The two then take turns to dial at first contact.
	Local bool
}

// Config describes one process's end of one service.
type Config struct {
	Self    core.Name
	Service string
	Logger  *slog.Logger

	// Timeout is how long another host may be silent; 0 leaves that to the kernel. A process that is stopped is waited
	// for, unless Heartbeats is set. JoinTime is how long the other end's Join may work without a word.
	Timeout, JoinTime time.Duration
	Heartbeats        bool

	// Resumable says that a connection to another host may break and be replaced, in a later epoch. Only the same two processes
	// can do that, since each must come with the TLS key that it had before.
	Resumable bool

	// Secret returns a job's key, and may wait until the job has formed. Both ends prove the key
	// of the listener's job.
	Secret func(ctx context.Context, job uint64) ([]byte, error)

	// Join takes over conn, which has no deadline and has been read up to the end of the handshake. If Join fails it
	// closes conn, and the ConnID can be used again. Once ctx ends, reads on conn fail, and writes have a moment left
	// for a goodbye.
	//
	// By convention the dialer speaks first. The acceptor attaches its link and answers "ready",
	// and then the dialer attaches. A dialer that gives up after speaking, and an acceptor whose
	// link is refused, say goodbye, so that they are not taken for crashed. For the same reason
	// the dialer takes all the descriptors that it needs before it speaks.
	Join func(ctx context.Context, conn *Conn, id ConnID, dialed bool) error
}

// OwesGoodbye reports whether a Join that failed for this reason should tell the peer that all is in order. reason is the
// error from Attach, or the cause of the context's end. One that has given up on the peer, or on the connection, does not.
func OwesGoodbye(reason error) bool {
	return reason != nil && !isAny(reason, btl.ErrGone, btl.ErrPassing)
}

// goodbyeTimeout is how long a Join may still write after its context has ended.
const goodbyeTimeout = 250 * time.Millisecond

var errClosed = errors.New("this process is closing")

// A Connector accepts and dials the connections of one service, and remembers which exist.
type Connector struct {
	config  Config
	ctx     context.Context // ends with Close
	cancel  context.CancelCauseFunc
	tasks   sync.WaitGroup
	pending *pendingSet
	reserve reserve
	key     secure.Key

	mu        sync.Mutex                  // also orders the start of a task against Close
	lines     map[core.Name]map[int]*line // by peer and rail
	listeners []net.Listener
}

// NewConnector returns a connector that listens nowhere yet.
func NewConnector(config Config) *Connector {
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	c := &Connector{config: config, pending: newPendingSet(), lines: map[core.Name]map[int]*line{}}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	return c
}

// Serve accepts connections in the background, until Close closes listener.
func (c *Connector) Serve(listener net.Listener) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		listener.Close()
		return
	}
	c.listeners = append(c.listeners, listener)
	c.reserve.fill()
	c.tasks.Go(func() { c.accept(listener) })
}

// Close stops listening, interrupts every Connect and Join, and waits for them. Connections that
// were joined stay open.
func (c *Connector) Close() {
	c.mu.Lock()
	for _, listener := range c.listeners {
		listener.Close()
	}
	c.listeners = nil
	c.cancel(errClosed)
	c.mu.Unlock()
	c.tasks.Wait()
	c.reserve.release()
}

// enter counts the calling goroutine among the tasks, unless the connector is closed.
func (c *Connector) enter() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		return false
	}
	c.tasks.Add(1)
	return true
}

func (c *Connector) lineFor(id ConnID) *line {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lines[id.Peer] == nil {
		c.lines[id.Peer] = map[int]*line{}
	}
	rails := c.lines[id.Peer]
	if rails[id.Rail] == nil {
		rails[id.Rail] = &line{lower: core.CompareNames(c.config.Self, id.Peer) < 0}
	}
	return rails[id.Rail]
}

// findLine is lineFor on a stranger's word, and returns nil if there is none.
func (c *Connector) findLine(id ConnID) *line {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lines[id.Peer][id.Rail]
}

// Forget lets every ConnID of a peer be used again.
func (c *Connector) Forget(peer core.Name) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.lines, peer)
}

// join hands over the connection that has won the slot.
func (c *Connector) join(ctx context.Context, conn *Conn, s *slot, dialed bool) (err error) {
	s.line.joining.Lock()
	defer s.line.joining.Unlock()
	defer func() { s.update(func(state *slotState) { state.finish(err == nil) }) }()
	if s.superseded.Err() != nil {
		conn.Close()
		return errSuperseded
	}
	ctx, cancel := mergeCancel(ctx, s.superseded)
	defer cancel()
	w := c.config.watch(ctx, conn.Conn, c.config.JoinTime)
	defer w.stop()
	defer interruptOn(w.ctx, conn, goodbyeTimeout)()
	conn.Resumed = s.line.hasJoined(0)
	switch err = c.config.Join(w.ctx, conn, s.id, dialed); {
	case err == nil && c.config.Resumable:
		s.line.noteJoin(s, &conn.TLS.Peer)
	case err == nil:
		s.line.noteJoin(s, nil)
	case errors.Is(context.Cause(w.ctx), btl.ErrPassing):
		err = context.Cause(w.ctx)
	}
	if err != nil && !dialed && c.mayBreak(conn, s) {
		s.passOver()
	}
	return err
}

// interruptOn makes reads on conn fail when ctx ends, and writes that much later, until release.
func interruptOn(ctx context.Context, conn net.Conn, writeTime time.Duration) (release func()) {
	expired := make(chan struct{})
	// Setting a deadline fails only on a closed connection, which blocks nobody.
	stop := context.AfterFunc(ctx, func() {
		defer close(expired)
		_ = conn.SetWriteDeadline(time.Now().Add(writeTime))
		_ = conn.SetReadDeadline(time.Now())
	})
	return func() {
		if !stop() {
			<-expired
			_ = conn.SetDeadline(time.Time{})
		}
	}
}

// mergeCancel returns a context that ends with either of two.
func mergeCancel(ctx, other context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(other, func() { cancel(context.Cause(other)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}
