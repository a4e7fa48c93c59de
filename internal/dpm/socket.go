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
	"github.com/volley/volley/internal/oob/inet"
)

// longestMessage has room for the addresses of about 200,000 processes.
const longestMessage = 256 << 20

// A socket is a LeaderLink through a port. Each message follows its little-endian uint32 length.
type socket struct {
	open func(context.Context) (net.Conn, error) // called by the first Swap, unless there is a conn
	// timeout bounds the server's wait for a message, so that a stopped client does not hold up others. It is 0 at the
	// client, which sends first.
	timeout time.Duration
	conn    net.Conn
}

func (s *socket) Swap(ctx context.Context, ours []byte) (theirs []byte, err error) {
	cause := core.ErrProcFailed
	if s.conn == nil {
		s.conn, err = s.open(ctx)
		if err != nil {
			return nil, err
		}
		if s.timeout == 0 {
			cause = core.ErrUnreachable
		}
	}
	defer context.AfterFunc(ctx, s.close)()
	if s.timeout > 0 {
		_ = s.conn.SetDeadline(time.Now().Add(s.timeout)) // if that fails, so does the read
		theirs, err = readMessage(s.conn)
	}
	if err == nil {
		err = writeMessage(s.conn, ours)
	}
	if err == nil && s.timeout <= 0 {
		theirs, err = readMessage(s.conn)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: the other side of the port has gone: %v", cause, err) //nolint:errorlint // a socket's errors are no part of the API
	}
	return theirs, nil
}

func (s *socket) Remote() bool { return !inet.IsLocal(s.conn) }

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
