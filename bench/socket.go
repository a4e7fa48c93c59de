package bench

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
)

// overSocket returns a lane like l, whose ping-pong goes over a Unix socket as package net has it.
// The caller closes the socket.
func (l *lane) overSocket(ctx context.Context) (*lane, error) {
	twin, connect := *l, l.dial
	twin.step = (*lane).socketPong
	if l.comm.Rank() < l.peer {
		twin.step, connect = (*lane).socketPing, l.accept
	}
	var err error
	if twin.socket, err = connect(ctx); err != nil {
		return nil, fmt.Errorf("--socket needs both ranks on one host: %w", err)
	}
	return &twin, nil
}

func (l *lane) accept(ctx context.Context) (net.Conn, error) {
	dir, err := os.MkdirTemp("", "volley-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }() // the socket works without its name
	path := filepath.Join(dir, "socket")
	listener, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	// The answer comes once the peer has dialled, so Accept cannot wait for one that has failed.
	if _, err := l.comm.Sendrecv(ctx, l.peer, 0, []byte(path), l.peer, 0, nil); err != nil {
		return nil, err
	}
	return listener.Accept()
}

func (l *lane) dial(ctx context.Context) (net.Conn, error) {
	path, _, err := l.comm.RecvAppend(ctx, l.peer, 0, nil)
	if err != nil {
		return nil, err
	}
	socket, err := net.Dial("unix", string(path))
	if err != nil {
		return nil, err
	}
	if err := l.comm.Send(ctx, l.peer, 0, nil); err != nil {
		socket.Close()
		return nil, err
	}
	return socket, nil
}

func (l *lane) socketPing(context.Context, int) error {
	if _, err := l.socket.Write(l.send[0]); err != nil {
		return err
	}
	_, err := io.ReadFull(l.socket, l.recv[0])
	return err
}

func (l *lane) socketPong(context.Context, int) error {
	if _, err := io.ReadFull(l.socket, l.recv[0]); err != nil {
		return err
	}
	_, err := l.socket.Write(l.send[0])
	return err
}
