package rendezvous

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/volley/volley/internal/sys"
)

// A link is one end of a connection between a rank and a server. Any goroutine may send, and none waits for the other
// end to read. Little can queue up, since all but the records is an answer, or waits for one.
type link struct {
	conn  net.Conn // the socket
	tls   session
	lines *bufio.Scanner
	ended chan struct{} // closed by its reader

	mu       sync.Mutex
	backlog  net.Buffers   // what the socket had no room for
	written  chan struct{} // closed while there is no backlog
	writeErr error         // the first
}

// A session is the TLS of a socket.
type session interface {
	io.Reader
	Seal(dst, plain []byte) ([]byte, error)
}

func newLink(socket net.Conn, tls session) *link {
	l := &link{conn: socket, tls: tls, lines: bufio.NewScanner(tls), ended: make(chan struct{}), written: make(chan struct{})}
	l.lines.Buffer(nil, maxLine)
	l.lines.Split(func(b []byte, _ bool) (int, []byte, error) { return bufio.ScanLines(b, false) }) // a line that is cut short is none
	close(l.written)
	return l
}

// send leaves failures to the reader, which first gets what the other end said before it hung up.
func (l *link) send(m message) { l.write(m.appendLine(nil)) }

// write gives the kernel at once what it has room for, so that this much is sent even if the process exits next.
func (l *link) write(lines []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	lines, _ = l.tls.Seal(nil, lines) // fails only after a read has
	if !isClosed(l.written) {
		l.backlog = append(l.backlog, lines)
		return
	}
	n, err := l.withSocket(func(fd int) (int, error) { return sys.Write(fd, lines) })
	if err != nil && !errors.Is(err, syscall.EAGAIN) && !errors.Is(err, syscall.EINTR) {
		l.writeErr = cmp.Or(l.writeErr, err)
	} else if rest := lines[max(n, 0):]; len(rest) > 0 {
		l.backlog, l.written = net.Buffers{rest}, make(chan struct{})
		go l.writeBacklog()
	}
}

// withSocket gives 0 for a connection that has no descriptor.
func (l *link) withSocket(call func(fd int) (int, error)) (n int, err error) {
	if socket, ok := l.conn.(syscall.Conn); ok {
		err = sys.WithFD(socket, func(fd int) (err error) {
			n, err = call(fd)
			return err
		})
	}
	return n, err
}

func (l *link) writeBacklog() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.backlog != nil {
		batch := l.backlog
		l.backlog = nil
		l.mu.Unlock()
		_, err := batch.WriteTo(l.conn)
		l.mu.Lock()
		l.writeErr = cmp.Or(l.writeErr, err)
	}
	close(l.written)
}

// flushed returns a channel that is closed once the kernel has all that was sent so far, or a write has failed.
func (l *link) flushed() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.written
}

// inTransit reports whether the link is open, and the other end's kernel has yet to take some of what was sent.
func (l *link) inTransit() bool {
	if l.hasEnded() {
		return false
	}
	if !isClosed(l.flushed()) {
		return true
	}
	unacknowledged, _ := l.withSocket(sys.SendQueueLength) // 0 if the link has just ended
	return unacknowledged > 0
}

func (l *link) receive() (m message, err error) {
	if !l.lines.Scan() {
		return m, cmp.Or(l.lines.Err(), io.EOF)
	}
	if json.Unmarshal(l.lines.Bytes(), &m) != nil {
		return m, errMalformed
	}
	return m, nil
}

// An ending is why a link has ended.
type ending uint8

const (
	dropped ending = iota // by this end
	hungUp                // the other end has closed its socket
	cut                   // by a reset or a time-out, which says nothing about the other end
)

// ending closes a link whose last receive gave err. The kernel reports a reset or a time-out only once, so if a write got
// that, the read saw a plain end of file.
func (l *link) ending(err error) ending {
	how := cut
	switch {
	case err == nil || errors.Is(err, net.ErrClosed) || errors.Is(err, errMalformed) || errors.Is(err, bufio.ErrTooLong):
		how = dropped
	case errors.Is(err, io.EOF):
		how = hungUp
	default: // which includes a damaged record
		l.resetOnClose()
	}
	l.conn.Close()
	<-l.flushed()
	l.mu.Lock()
	defer l.mu.Unlock()
	if how == hungUp && l.writeErr != nil && !errors.Is(l.writeErr, syscall.EPIPE) && !errors.Is(l.writeErr, net.ErrClosed) {
		return cut
	}
	return how
}

// resetOnClose is for a link that ends without a word, since a bare end of file means failure.
func (l *link) resetOnClose() {
	if tcp, ok := l.conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // fails only if the link has ended
	}
}

// sayClosing ends a rank's link.
func (l *link) sayClosing() {
	l.send(message{Kind: closing})
	if !isClosed(l.flushed()) {
		l.resetOnClose()
	}
	l.conn.Close()
}

func (l *link) end() {
	l.conn.Close()
	<-l.flushed()
	close(l.ended)
}

func (l *link) hasEnded() bool { return isClosed(l.ended) }

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// await waits until c is closed, or the deadline has passed.
func await(c <-chan struct{}, deadline time.Time) {
	select {
	case <-c:
	case <-time.After(time.Until(deadline)):
	}
}
