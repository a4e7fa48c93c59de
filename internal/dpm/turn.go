package dpm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/volley/volley/internal/core"
)

// A client may stop while it waits at a port. So the server asks before it picks one:
//
//	server                 client
//	areYouThere     ->
//	                <-     how often it has called before, in one byte
//	...
//	comeIn          ->     and the handshake follows
const areYouThere, comeIn = '?', '!'

const (
	// answerTime is how long a client has to itself, before the next is asked too.
	answerTime = 20 * time.Millisecond
	// firstPatience is how long a client may keep others waiting in the handshake. It doubles each time that the client calls again.
	firstPatience = 500 * time.Millisecond
	mostDoublings = 10
)

// A client is one that has answered.
type client struct {
	conn     net.Conn
	patience time.Duration
}

// next returns the first client that shows it is running.
func (p *Port) next(ctx context.Context) (client, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answered, clients := make(chan client), p.clients
	for {
		var overdue <-chan time.Time
		if clients == nil {
			overdue = time.After(answerTime)
		}
		select {
		case conn, open := <-clients:
			if !open {
				return client{}, errPortClosed
			}
			clients = nil
			go p.ask(ctx, conn, answered)
		case <-overdue:
			clients = p.clients
		case c := <-answered:
			return c, nil
		case <-ctx.Done():
			return client{}, ctx.Err()
		}
	}
}

// ask passes a client on when it answers, or queues it again if nobody waits by then.
func (p *Port) ask(waiting context.Context, conn net.Conn, answered chan<- client) {
	stop := context.AfterFunc(p.open, func() { conn.Close() })
	var calls [1]byte
	_, err := conn.Write([]byte{areYouThere})
	if err == nil {
		_, err = io.ReadFull(conn, calls[:])
	}
	if !stop() || err != nil {
		conn.Close()
		return
	}
	select {
	case answered <- client{conn, firstPatience << min(calls[0], mostDoublings)}:
	case <-waiting.Done():
		p.queue(conn)
	}
}

func (p *Port) hasClients() bool { return len(p.clients) > 0 }

// call dials a port, and returns once the server has called this client in. After a reset it takes a new place in the queue.
func (s *Service) call(ctx context.Context, address string, calls int) (net.Conn, error) {
	for {
		conn, err := s.dial(ctx, address)
		if err != nil {
			return nil, err
		}
		stop := context.AfterFunc(ctx, func() { conn.Close() })
		err = awaitTurn(conn, calls)
		stop()
		if err == nil {
			return conn, nil
		}
		conn.Close()
		if !errors.Is(err, syscall.ECONNRESET) {
			return nil, fmt.Errorf("%w: the port has closed, is full or is lost: %v", core.ErrUnreachable, err) //nolint:errorlint // a socket's errors are no part of the API
		}
	}
}

func awaitTurn(conn net.Conn, calls int) error {
	for word := make([]byte, 1); ; {
		if _, err := io.ReadFull(conn, word); err != nil || word[0] == comeIn {
			return err
		}
		if _, err := conn.Write([]byte{byte(min(calls, mostDoublings))}); err != nil {
			return err
		}
	}
}
