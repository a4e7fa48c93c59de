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

// A wrapper, such as a shell, holds a rank's socket open after the rank has died, which hides from the launcher who
// died first. So a rank passes volley's launcher an exit pipe: the reading end of a pipe whose writing end only the
// rank holds. The rank writes 32-bit words to it: its process id, and then each peer that it has seen go.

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

// OpenRegistry returns a new connection to volley's launcher, for its registry. The other end is passed over the PMI
// socket, so it needs no address, and it closes with this process even behind a wrapper.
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

// SendExitPipe passes a new exit pipe to the launcher, and returns the end to hold. That has a higher number
// than the socket, and closes on exec.
func (c *Client) SendExitPipe() (*os.File, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	defer w.Close()
	writeWord(w, os.Getpid())
	socket, err := c.pass(r)
	if err != nil {
		return nil, err
	}
	held, err := sys.Dup(int(w.Fd()), socket)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(held), "exit pipe"), nil
}

// WriteLoss records on an exit pipe, which may be nil or closed, that the rank has seen a peer go. If both fail, the
// peer was first. It never waits, and drops the record if the pipe is full.
func WriteLoss(exitPipe *os.File, peer int) { writeWord(exitPipe, peer) }

func writeWord(exitPipe *os.File, word int) {
	_ = sys.WithFD(exitPipe, func(fd int) error {
		sys.SetNonblock(fd)
		_, err := sys.Write(fd, binary.LittleEndian.AppendUint32(nil, uint32(word)))
		return err
	})
}

// ReadLosses returns the peers that were noted on an exit pipe, earliest first. It never waits.
func ReadLosses(exitPipe int) (peers []int) { return readWords(exitPipe, 16<<10) }

func readWords(exitPipe, most int) (words []int) {
	buf := make([]byte, 4*most)
	sys.SetNonblock(exitPipe)
	n, _ := sys.Read(exitPipe, buf)
	for i := 0; i+4 <= n; i += 4 {
		words = append(words, int(binary.LittleEndian.Uint32(buf[i:])))
	}
	return words
}

// AcceptExitPipe wraps conn so that Read handles the descriptors that a rank passes. It gives keep the first exit pipe,
// with the process id written there or 0. It gives serve each socket from OpenRegistry.
func AcceptExitPipe(conn *net.UnixConn, keep func(fd, pid int), serve func(*os.File)) io.ReadWriter {
	return &fdReader{conn, keep, serve}
}

type fdReader struct {
	*net.UnixConn
	keep  func(fd, pid int) // nil once called
	serve func(*os.File)
}

func (r *fdReader) Read(b []byte) (int, error) {
	n, fds, err := sys.ReadFDs(r.UnixConn, b, 1)
	if len(fds) > 0 {
		r.take(fds[0])
	}
	return n, err
}

func (r *fdReader) take(fd int) {
	switch {
	case sys.IsStreamSocket(fd):
		sys.SetNonblock(fd)
		r.serve(os.NewFile(uintptr(fd), "registry"))
	case r.keep != nil:
		r.keep(fd, cmp.Or(readWords(fd, 1)...))
		r.keep = nil
	default:
		sys.Close(fd)
	}
}
