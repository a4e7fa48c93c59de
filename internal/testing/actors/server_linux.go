package actors

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"syscall"
	"time"

	"github.com/volley/volley"
	"github.com/volley/volley/service"
)

// Serving is the argument of Serve.
type Serving struct {
	Places  []Place
	Patient bool // it waits for an address that is in use
}

func (p *player) Serve(s Serving, _ *None) error {
	var server *service.Server
	if pub := p.publisher.Load(); pub != nil {
		server = pub.server
	} else {
		server = service.NewServer(p.process, s.Places[0].options()...)
	}
	for _, name := range []string{"short", "long", "slow"} {
		server.Handle(name, p.handle)
	}
	go p.accept(server.Streams("stream"))
	for _, at := range s.Places {
		for {
			p.listened.Store(time.Now().UnixNano())
			_, err := server.Listen(at.Address)
			if err == nil {
				break
			} else if !s.Patient || !errors.Is(err, syscall.EADDRINUSE) {
				return errors.Join(err, server.Close())
			}
			time.Sleep(time.Millisecond)
		}
	}
	p.server.Store(server)
	return nil
}

func (p *player) Shutdown(timeout time.Duration, _ *None) error {
	ctx, cancel := within(forever, timeout)
	defer cancel()
	return p.server.Load().Shutdown(ctx)
}

func (p *player) handle(ctx context.Context, request, reply []byte) ([]byte, error) {
	if p.firstCalled.Load() == 0 {
		p.firstCalled.CompareAndSwap(0, time.Now().UnixNano())
	}
	s := parseHeader(request)
	e := &p.ledger[s.Number]
	e.server.Store(p.id)
	e.runs.Add(1)
	time.Sleep(s.Work)
	if s.Held {
		select {
		case <-p.cue(s.Number).ctx.Done():
		case <-ctx.Done():
			e.abandoned.Store(1)
		}
	}
	must(s.checkRequest(request)) // last, since it must stay whole whatever becomes of the caller
	return s.appendReply(reply), nil
}

func (p *player) accept(streams net.Listener) {
	for {
		stream, err := streams.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		must(err)
		go func() {
			defer stream.Close()
			if err := p.answer(stream); !errors.Is(err, service.ErrInterrupted) && !errors.Is(err, volley.ErrClosed) {
				must(err)
			}
		}()
	}
}

// answer takes one request after another, until the stream ends between two.
func (p *player) answer(stream net.Conn) error {
	request, reply := make([]byte, headerSize), []byte(nil)
	for {
		if _, err := io.ReadFull(stream, request[:headerSize]); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		size := parseHeader(request).Request
		request = slices.Grow(request[:headerSize], size)[:headerSize+size]
		if _, err := io.ReadFull(stream, request[headerSize:]); err != nil {
			return err
		}
		reply, _ = p.handle(forever, request, reply[:0]) // it never fails
		if _, err := stream.Write(reply); err != nil {
			return err
		}
	}
}
