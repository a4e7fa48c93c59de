package dpm

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/oob"
)

// longestMessage has room for the addresses of about 200,000 processes.
const longestMessage = 256 << 20

// A socket is a LeaderLink through a port. Each message follows its little-endian uint32 length.
type socket struct {
	conn net.Conn
	err  error // why there is none

	// The server calls the client in, and then reads before it writes. So a client that it hangs up on has not finished.
	server, calledIn bool
	// Each time that a Swap has waited for patience, it hangs up if impatient says so. With 0 it waits.
	patience  time.Duration
	impatient func() bool
}

var errHungUp = fmt.Errorf("%w: the other side of the port has gone", core.ErrProcFailed)

func (s *socket) Swap(ctx context.Context, ours []byte) (theirs []byte, err error) {
	if s.err != nil {
		return nil, s.err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(ctx, s.close)()
	if s.patience > 0 {
		go s.limitWait(ctx, cancel)
	}
	if s.server && !s.calledIn {
		s.calledIn = true
		_, err = s.conn.Write([]byte{comeIn})
	}
	if err == nil && s.server {
		theirs, err = readMessage(s.conn)
	}
	if err == nil {
		err = writeMessage(s.conn, ours)
	}
	if err == nil && !s.server {
		theirs, err = readMessage(s.conn)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %v", errHungUp, err) //nolint:errorlint // a socket's errors are no part of the API
	}
	return theirs, nil
}

func (s *socket) limitWait(ctx context.Context, hangUp func()) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(s.patience):
		}
		if s.impatient() {
			hangUp()
		}
	}
}

func (s *socket) Remote() bool { return !oob.IsLocal(s.conn) }

func (s *socket) close() {
	if s.conn != nil {
		s.conn.Close()
	}
}

func writeMessage(w io.Writer, message []byte) error {
	_, err := w.Write(append(binary.LittleEndian.AppendUint32(nil, uint32(len(message))), message...))
	return err
}

func readMessage(r io.Reader) ([]byte, error) {
	var length uint32
	if err := binary.Read(r, binary.LittleEndian, &length); err != nil {
		return nil, err
	} else if length > longestMessage {
		return nil, fmt.Errorf("a message of %d bytes; the limit is %d", length, longestMessage)
	}
	var message bytes.Buffer
	_, err := io.CopyN(&message, r, int64(length))
	return message.Bytes(), err
}
