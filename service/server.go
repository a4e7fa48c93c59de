package service

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/service/internal/wire"
)

// maxClients also counts those that have gone, until their handlers have returned.
const maxClients = 8192

// A Server answers clients. Register what it offers, and then call Listen.
type Server struct {
	end
	id         wire.ID
	window     int // as in wire.Offer
	maxClients int

	phase     phase
	methods   map[string]*method
	streams   map[string]*streamListener
	topics    map[string]*Topic
	listeners []listener
	conns     map[wire.ID]*serverConn
	workers   workers
	spare     []*serverCall

	subscribers int    // of all its topics
	active      int    // handlers that are running, and streams that delay Shutdown
	settled     signal // tells Shutdown that there may be none, or no link
}

// A phase is a stage in a server's life. It never returns to an earlier one.
type phase uint8

const (
	serving phase = iota
	draining
	closed
)

type listener struct {
	address address
	close   func()
}

// A Handler appends its answer to reply, and returns that. It keeps neither slice. Handlers run concurrently, and may block.
// ctx has the caller's deadline, and ends when the caller gives up or is gone. A call that has expired is not started.
type Handler func(ctx context.Context, request, reply []byte) ([]byte, error)

type method struct {
	name      string
	handler   Handler
	pace      pace
	lastReply int // its length, as a guess at the next one's
	stats     core.CallStats
}

// NewServer returns a server on p's transports. Closing p closes it. Listen reports a bad option.
func NewServer(p *volley.Process, opts ...Option) *Server {
	s := &Server{
		maxClients: maxClients, methods: map[string]*method{}, streams: map[string]*streamListener{}, topics: map[string]*Topic{},
		conns: map[wire.ID]*serverConn{},
	}
	s.init(p, opts)
	s.window = max(2*s.maxMessage, 16<<20)
	rand.Read(s.id[:])
	s.engine.Lock()
	defer s.engine.Unlock()
	s.workers.init(s)
	if s.links.AddService((*serverService)(s)) != nil {
		s.phase = closed
	}
	return s
}

// Handle has h answer the calls of name. It panics if name is empty, longer than 255 bytes, or taken by another handler.
func (s *Server) Handle(name string, h Handler) {
	if h == nil {
		panic(opError("handle", strconv.Quote(name), core.Invalidf("the handler is nil")))
	}
	s.engine.Lock()
	defer s.engine.Unlock()
	register("handle", s.methods, name, &method{name: name, handler: h, pace: newPace()})
}

// Streams returns the listener for every client's DialStream of name. It outlasts them all. Streams panics if name is empty,
// longer than 255 bytes, or taken by another listener that is open.
func (s *Server) Streams(name string) net.Listener {
	s.engine.Lock()
	defer s.engine.Unlock()
	l := &streamListener{server: s, name: name}
	register("streams", s.streams, name, l)
	if s.phase == closed {
		l.close(errServerClosed)
	}
	return l
}

func register[T any](op string, names map[string]*T, name string, value *T) {
	err := checkName(name)
	if names[name] != nil {
		err = core.Invalidf("the name is taken")
	}
	if err != nil {
		panic(opError(op, fmt.Sprintf("%.64q", name), err))
	}
	names[name] = value
}

// Listen starts serving at address, and returns it with the port filled in. It may be called for several. It takes
// over an address whose server has died or is in Shutdown, and refuses one that is in use with
// syscall.EADDRINUSE, on which a successor may try again.
func (s *Server) Listen(address string) (string, error) {
	at, err := s.listen(address)
	if err != nil {
		return "", opError("listen", address, err)
	}
	return at.String(), nil
}

// listen takes the lock.
func (s *Server) listen(text string) (address, error) {
	at, err := parseAddress(text, &s.options)
	if err := cmp.Or(err, checkServerTLS(s.tls), s.checkTransports()); err != nil {
		return at, err
	}
	socket, at, err := at.listen(&s.options)
	if err != nil {
		return at, err
	}
	s.engine.Lock()
	defer s.engine.Unlock()
	if s.phase != serving {
		socket.Close()
		return at, volley.ErrClosed
	}
	ctx, cancel := context.WithCancel(context.Background())
	s.listeners = append(s.listeners, listener{at, func() {
		socket.Close()
		cancel()
	}})
	s.links.Go(func() { oob.ServeForeign(ctx, socket, s.links.Logger, s.answer) })
	return at, nil
}

// Shutdown gives up the addresses, has clients take their new calls to whoever listens there next, and waits for the calls
// that have started and for Reliable subscribers to catch up. It then closes. If ctx ends first, it closes at once.
//
// Its topics take messages while those calls run, for half of failure_timeout at most. A client gets failure_timeout to take its answers,
// or to read its next message.
func (s *Server) Shutdown(ctx context.Context) error {
	s.engine.Lock()
	defer s.engine.Unlock()
	s.drain()
	s.keepTopics(ctx)
	caughtUp := s.finishTopics(ctx)
	for s.active > 0 && s.phase != closed && ctx.Err() == nil {
		s.settled.wait(ctx, s.engine)
	}
	finished := s.active == 0 && caughtUp
	s.close(s.links.Timeout)
	for s.isLinked() && ctx.Err() == nil {
		s.settled.wait(ctx, s.engine)
	}
	if finished && !s.isLinked() {
		return nil
	}
	s.close(closeTime)
	return opError("shutdown", "before every client had its answers and messages", cmp.Or(ctx.Err(), volley.ErrClosed))
}

func (s *Server) isLinked() bool {
	for _, c := range s.conns {
		if !c.link.Ended() {
			return true
		}
	}
	return false
}

// closeTime is how long Close leaves links to deliver what is on its way, in the background.
const closeTime = time.Second

// Close ends the contexts of the handlers that are running, and does not wait for them. Their callers get ErrInterrupted.
func (s *Server) Close() error {
	s.engine.Lock()
	defer s.engine.Unlock()
	s.close(closeTime)
	return nil
}

func (s *Server) drain() {
	if s.phase != serving {
		return
	}
	s.phase = draining
	for _, l := range s.listeners {
		l.close()
	}
	s.listeners = nil
	for _, c := range s.conns {
		c.goAway()
	}
	s.engine.Expedite()
}

var errServerClosed = oob.Mark(volley.ErrClosed, net.ErrClosed)

// close can be called again with a shorter grace.
func (s *Server) close(grace time.Duration) {
	s.drain()
	s.phase = closed
	for _, l := range s.streams {
		l.close(errServerClosed)
	}
	for _, t := range s.topics {
		t.close()
	}
	for _, c := range s.conns {
		c.stop(errServerClosed)
		c.link.Close(grace)
		if c.settled { // so it is not worth waiting for, if it is stopped
			c.link.Close(closeTime)
		}
	}
	s.workers.stop()
	s.links.RemoveService((*serverService)(s))
	s.settled.broadcast(s.engine)
	s.engine.Expedite()
}

// deactivate undoes one count of active.
func (s *Server) deactivate() {
	s.active--
	if s.active == 0 && s.phase != serving {
		s.settled.broadcast(s.engine)
	}
}

// A serverService is a Server as a bml.Service, whose methods are not for users.
type serverService Server

func (s *serverService) Stop(error) { (*Server)(s).close(closeTime) }

func (s *serverService) Reset() {
	for _, m := range s.methods {
		m.stats = core.CallStats{Pending: m.stats.Pending}
	}
	for _, t := range s.topics {
		t.resetStats()
	}
}

func (s *serverService) Report(to *core.Services) {
	stats := core.ServerStats{Methods: map[string]core.CallStats{}, Topics: map[string]core.TopicStats{}}
	for _, l := range s.listeners {
		stats.Addresses = append(stats.Addresses, l.address.String())
	}
	for name, m := range s.methods {
		stats.Methods[name] = m.stats
	}
	for name, t := range s.topics {
		stats.Topics[name] = t.stats()
	}
	for _, c := range s.conns {
		if !c.link.Ended() {
			stats.Clients = append(stats.Clients, c.stats(c.calls, len(c.subscribers)))
		}
	}
	to.Servers = append(to.Servers, stats)
}
