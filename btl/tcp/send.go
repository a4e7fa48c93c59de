package tcp

import (
	"errors"
	"os"
	"syscall"

	"github.com/volley/volley/btl"
)

// The longest payloads that are copied into the output buffer, outside and inside a batch. A longer one is passed to
// sendmsg in place, which is a slower system call, and in a batch an extra one.
const (
	copyLimit     = 4 << 10
	heldCopyLimit = 32 << 10
)

func (l *link) Send(header, payload []byte) bool {
	size := len(header) + len(payload)
	if size < 1 || size > maxFrame || !l.makeRoom(prefixSize+size) {
		return false
	}
	l.used = true
	l.out.borrow(&l.poller.buffers)
	newPrefix(l.countBurst(size), 0, size).append(l.out.space(prefixSize + size)[:0])
	l.out.tail += prefixSize
	l.out.write(header)
	if l.blocked || l.held && len(payload) <= heldCopyLimit {
		l.out.write(payload)
		return true
	}
	if len(payload) <= copyLimit {
		l.out.write(payload)
		payload = nil
	}
	n := l.write(l.out.len(), nil, payload)
	if l.state == open && n < len(payload) {
		l.out.borrow(&l.poller.buffers)
		l.out.write(payload[n:])
	}
	l.setBlocked(l.unsent() > 0)
	l.markBurst()
	return true
}

// makeRoom reports whether the link can take n more bytes.
func (l *link) makeRoom(n int) bool {
	if l.out.len()+n > bufferSize && !l.blocked {
		l.flush()
	}
	return l.state == open && l.out.len()+n <= bufferSize
}

func (l *link) Hold() { l.held = true }

func (l *link) Flush() {
	l.held = false
	if !l.blocked {
		l.flush()
	}
}

func (l *link) Stream(header, payload []byte, done btl.Completion) bool {
	if l.state != open || len(header) > btl.MaxHeader || len(payload) < 1 || len(payload) > btl.MaxStream {
		return false
	}
	if !l.streams.push(header, payload, done, l.out.len()) {
		return false
	}
	l.used = true
	l.endBurst()
	if !l.blocked {
		l.flush()
	}
	return true
}

// flush writes until there is no more output or the socket is full. It returns 1 if anything moved.
func (l *link) flush() (work int) {
	for l.state != broken && l.state < closed {
		s := l.streams.next()
		if s == nil && l.unsent() == 0 {
			if l.state != leaving {
				break
			}
			l.queueGoodbye()
		}
		moved, finished := l.writeNext(s)
		if moved {
			work = 1
		}
		if !finished {
			l.setBlocked(true)
			return work
		}
		if l.state == draining {
			l.hangUp()
		}
	}
	l.setBlocked(false)
	return work
}

// writeNext writes a stream with the frames ahead of it, or all frames if s is nil.
func (l *link) writeNext(s *stream) (moved, finished bool) {
	before, unsent := l.out.len(), l.unsent()
	if s == nil {
		l.write(before, nil, nil)
		return l.unsent() != unsent, l.unsent() == 0
	}
	n := l.write(l.streams.ahead, s.head, s.payload)
	finished = l.streams.advance(before-l.out.len(), n, l.out.len())
	if finished {
		l.poller.schedule(l)
	}
	return n > 0 || l.unsent() != unsent, finished
}

// unsent counts the bytes in the link's own buffers.
func (l *link) unsent() int { return l.out.len() + l.sealed.len() }

// write offers the connection the first buffered bytes of out, then a, then b. It consumes from out what was taken, and
// returns how much was taken of the other two.
func (l *link) write(buffered int, a, b []byte) int {
	var n int
	var err error
	switch first := l.out.bytes()[:buffered]; {
	case l.tls != nil:
		n, err = l.sendSealed([...][]byte{first, a, b})
	case len(b) == 0:
		n, err = send(l.fd, first)
	default:
		n, err = sendGathered(l.fd, [...][]byte{first, a, b})
	}
	switch {
	case err == nil:
		l.out.consume(min(n, buffered), &l.poller.buffers)
		l.poller.touch(l)
		return max(n-buffered, 0)
	case errors.Is(err, syscall.EAGAIN):
	case l.state == open:
		l.state, l.err = broken, os.NewSyscallError("send", err)
		l.poller.schedule(l)
	default:
		l.close(nil) // it was shutting down, and the peer has gone
	}
	return 0
}

func (l *link) setBlocked(blocked bool) {
	if l.blocked != blocked && l.state < closed {
		l.blocked = blocked
		if !l.unwatched {
			l.watch()
		}
	}
}
