package bench

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
)

// overSocket returns a copy of w whose ping-pong goes over a Unix socket, which the caller must close.
func (w *worker) overSocket(ctx context.Context) (*worker, error) {
	socketWorker, connect := *w, w.dial
	socketWorker.step = (*worker).socketPong
	if w.leads() {
		socketWorker.step, connect = (*worker).socketPing, w.accept
	}
	var err error
	socketWorker.socket, err = connect(ctx)
	if err != nil {
		return nil, fmt.Errorf("--socket needs both ranks on one host: %w", err)
	}
	return &socketWorker, nil
}

func (w *worker) accept(ctx context.Context) (net.Conn, error) {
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
	// The peer answers after it has dialled, so Accept cannot hang on a peer that has failed.
	if _, err := w.comm.Sendrecv(ctx, w.peer, 0, []byte(path), w.peer, 0, nil); err != nil {
		return nil, err
	}
	return listener.Accept()
}

func (w *worker) dial(ctx context.Context) (net.Conn, error) {
	path, _, err := w.comm.RecvAppend(ctx, w.peer, 0, nil)
	if err != nil {
		return nil, err
	}
	socket, err := net.Dial("unix", string(path))
	if err != nil {
		return nil, err
	}
	if err := w.comm.Send(ctx, w.peer, 0, nil); err != nil {
		socket.Close()
		return nil, err
	}
	return socket, nil
}

func (w *worker) socketPing(context.Context, int) error {
	if _, err := w.socket.Write(w.send[0]); err != nil {
		return err
	}
	_, err := io.ReadFull(w.socket, w.recv[0])
	return err
}

func (w *worker) socketPong(context.Context, int) error {
	if _, err := io.ReadFull(w.socket, w.recv[0]); err != nil {
		return err
	}
	_, err := w.socket.Write(w.send[0])
	return err
}
