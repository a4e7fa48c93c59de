package pmi

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"syscall"

	"github.com/volley/volley/internal/sys"
)

// A wrapper, such as a shell, holds a rank's socket open after the rank has died, which hides from
// the launcher who died first. So a rank passes volley's launcher a lifeline: the reading end of a
// pipe whose other end only the rank holds. It rides on one space, which the next line ignores.
// In the pipe are 32-bit notes: the rank's process id, and then each peer that it has seen go.

// OwnStore begins the name of each store that volley's launcher serves.
const OwnStore = "volley-"

// pass sends a descriptor to the launcher, attached to one space, which the launcher's next line ignores. It
// returns the number of the socket.
func (c *Client) pass(file *os.File) (socketFD int, err error) {
	socket, ok := c.conn.(syscall.Conn)
	if !ok {
		return 0, errors.New("the connection to the launcher is no socket")
	}
	if err := sys.SendFDs(socket, ' ', int(file.Fd())); err != nil {
		return 0, err
	}
	err = sys.WithFD(socket, func(fd int) error {
		socketFD = fd
		return nil
	})
	return socketFD, err
}

// OpenRegistry returns a new connection to volley's launcher, for its registry. The other end is passed
// as a lifeline is, so it needs no address, and ends with this process even behind a wrapper.
func (c *Client) OpenRegistry() (*os.File, error) {
	ours, theirs, err := sys.SocketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	if _, err := c.pass(theirs); err != nil {
		ours.Close()
		return nil, err
	}
	return ours, nil
}

// SendLifeline passes a new exit pipe to the launcher, and returns the end to hold. That has a higher number
// than the socket, and closes on exec.
func (c *Client) SendLifeline() (*os.File, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	defer w.Close()
	writeNote(w, os.Getpid())
	socket, err := c.pass(r)
	if err != nil {
		return nil, err
	}
	held, err := sys.Dup(int(w.Fd()), socket)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(held), "lifeline"), nil
}

// WriteLoss notes on a lifeline, which may be nil or closed, that the rank has seen a peer go. If
// both have failed, the peer was first. It never waits: a full pipe has evidence enough.
func WriteLoss(lifeline *os.File, peer int) { writeNote(lifeline, peer) }

func writeNote(lifeline *os.File, note int) {
	_ = sys.WithFD(lifeline, func(fd int) error {
		sys.SetNonblock(fd)
		_, err := sys.Write(fd, binary.LittleEndian.AppendUint32(nil, uint32(note)))
		return err
	})
}

// ReadLosses returns the peers that were noted on a lifeline, earliest first. It never waits.
func ReadLosses(lifeline int) (peers []int) { return readNotes(lifeline, 16<<10) }

func readNotes(lifeline, most int) (notes []int) {
	buf := make([]byte, 4*most)
	sys.SetNonblock(lifeline)
	n, _ := sys.Read(lifeline, buf)
	for i := 0; i+4 <= n; i += 4 {
		notes = append(notes, int(binary.LittleEndian.Uint32(buf[i:])))
	}
	return notes
}

// AcceptLifeline returns conn, changed so that reading it gives keep the first lifeline sent, and the
// process id that is noted there, or 0. It gives serve each socket from OpenRegistry.
func AcceptLifeline(conn *net.UnixConn, keep func(fd, pid int), serve func(*os.File)) io.ReadWriter {
	return &lifelineReader{conn, keep, serve}
}

type lifelineReader struct {
	*net.UnixConn
	keep  func(fd, pid int) // nil once called
	serve func(*os.File)
}

func (r *lifelineReader) Read(b []byte) (int, error) {
	n, fds, err := sys.ReadFDs(r.UnixConn, b, 1)
	if len(fds) > 0 {
		r.take(fds[0])
	}
	return n, err
}

func (r *lifelineReader) take(fd int) {
	switch {
	case sys.IsStreamSocket(fd):
		sys.SetNonblock(fd)
		r.serve(os.NewFile(uintptr(fd), "registry"))
	case r.keep != nil:
		r.keep(fd, cmp.Or(readNotes(fd, 1)...))
		r.keep = nil
	default:
		sys.Close(fd)
	}
}
