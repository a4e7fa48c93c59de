package tcp

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"syscall"
)

const (
	// readsPerPoll bounds the reads from one link in one Poll. A foreign link gets one.
	readsPerPoll = 4
	// shortRead is how far to read when a stream may come next. The part of its payload that
	// lands in the buffer must be copied out.
	shortRead = 8 << 10
)

// errGoodbye stops parsing, and is no failure.
var errGoodbye = errors.New("goodbye")

// receive reads and delivers, and returns how much it did. No whole item is left in the buffer,
// so a link has input to handle exactly when its socket is readable.
func (l *link) receive() (work int) {
	if l.state > broken {
		return l.discardInput()
	}
	for range readsPerPoll {
		items, more := l.receiveOnce()
		work += items
		if !more || l.foreign {
			break
		}
	}
	if work > 0 && l.inBurst && l.state == open {
		hurryAck(l.fd)
	}
	return work
}

// receiveOnce makes one system call. A short read has drained the socket: more is then false.
func (l *link) receiveOnce() (work int, more bool) {
	if l.tls != nil {
		return l.receiveSealed()
	}
	l.in.borrow(&l.poller.buffers)
	space := l.in.space(prefixSize + maxFrame)
	if !l.readAll {
		space = space[:shortRead]
	}
	var n int
	var err error
	if l.placed == nil {
		n, err = recv(l.fd, space)
	} else {
		n, err = recvScattered(l.fd, [...][]byte{l.placed, space})
	}
	if err != nil || n == 0 {
		l.in.consume(0, &l.poller.buffers)
		return l.nothingRead(err), false
	}
	more = n == len(l.placed)+len(space)
	l.in.tail += n - l.fill(min(n, len(l.placed)))
	return max(l.deliver(), 1), more && l.state <= broken
}

// nothingRead closes the link, unless its socket is merely empty.
func (l *link) nothingRead(err error) (work int) {
	if errors.Is(err, syscall.EAGAIN) {
		return 0
	}
	l.close(cmp.Or(l.err, os.NewSyscallError("recv", err), errNoGoodbye))
	return 1
}

// deliver parses the input buffer, and closes the link after a goodbye or an error.
func (l *link) deliver() (items int) {
	items, err := l.parse()
	switch {
	case err == nil:
	case !errors.Is(err, errGoodbye):
		l.abort(err)
	case errors.Is(l.err, errAborted):
		l.close(errAborted)
	default:
		l.close(nil)
	}
	return items
}

// fill notes that n more bytes of a placed payload are there, and returns n.
func (l *link) fill(n int) int {
	l.placed = l.placed[n:]
	if n > 0 && len(l.placed) == 0 {
		l.placed = nil
		l.sink.Placed()
	}
	return n
}

// parse hands over every item in the buffer that is whole, and the start of a stream.
func (l *link) parse() (items int, err error) {
	data := l.in.bytes()
	framed := 0 // bytes of frames since the last stream
parsing:
	for len(data) >= prefixSize {
		p, err := parsePrefix(data)
		if err != nil {
			return items, err
		}
		body := data[prefixSize:]
		l.inBurst = p.kind() == burstKind
		switch {
		case l.inBurst && l.foreign:
			return items, fmt.Errorf("%w: the service protocol has no bursts", errCorrupt)
		case (p.kind() == frameKind || l.inBurst) && len(body) >= p.size():
			err = l.sink.Deliver(body[:p.size():p.size()])
			data = body[p.size():]
			framed += prefixSize + p.size()
		case p.kind() == streamKind && len(body) >= p.headerSize():
			data, err = l.place(body[:p.headerSize():p.headerSize()], p.size(), body[p.headerSize():])
			framed = 0
		case p.kind() == goodbyeKind:
			err = errGoodbye
		default:
			break parsing
		}
		items++
		if err != nil {
			return items, err
		}
	}
	l.readAll = framed+len(data) >= shortRead/2
	l.in.consume(l.in.len()-len(data), &l.poller.buffers)
	return items, nil
}

// place starts a stream with what has arrived, and returns whatever follows its payload.
func (l *link) place(header []byte, size int, arrived []byte) (rest []byte, err error) {
	payload, err := l.sink.Place(header, size)
	if err != nil {
		return nil, err
	}
	if len(payload) != size {
		return nil, fmt.Errorf("a stream of %d bytes was given room for %d", size, len(payload))
	}
	l.placed = payload
	return arrived[l.fill(copy(payload, arrived)):], nil
}

// discardInput replaces receive after Shutdown. Any way in which the peer closes then counts as success.
func (l *link) discardInput() (work int) {
	l.in.borrow(&l.poller.buffers)
	n, err := recv(l.fd, l.in.space(0))
	l.in.consume(0, &l.poller.buffers)
	if errors.Is(err, syscall.EAGAIN) {
		return 0
	}
	if err != nil || n == 0 {
		l.close(nil)
	}
	return 1
}
