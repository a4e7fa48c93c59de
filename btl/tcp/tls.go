package tcp

import (
	"errors"
	"syscall"

	"github.com/volley/volley/internal/secure"
)

// sendSealed is sendGathered for a link that is encrypted. It seals a buffer's worth of records for each system call, until the
// socket is full. What is sealed counts as taken, though some may still be in l.sealed.
func (l *link) sendSealed(parts [3][]byte) (taken int, err error) {
	for {
		if l.sealed.len() > 0 {
			n, err := send(l.fd, l.sealed.bytes())
			if errors.Is(err, syscall.EAGAIN) && taken > 0 {
				return taken, nil
			}
			l.sealed.consume(max(n, 0), &l.poller.buffers)
			if err != nil || l.sealed.len() > 0 {
				return taken, err
			}
		}
		n, err := l.seal(&parts)
		taken += n
		if n == 0 || err != nil {
			return taken, err
		}
	}
}

// seal fills l.sealed from the front of parts, and returns how much it has cut from them.
func (l *link) seal(parts *[3][]byte) (taken int, err error) {
	for i := range parts {
		for len(parts[i]) > 0 {
			n := min(len(parts[i]), secure.RecordPayload)
			if l.sealed.tail+n+secure.RecordOverhead > bufferSize {
				return taken, nil
			}
			l.sealed.borrow(&l.poller.buffers)
			records, err := l.tls.Seal(l.sealed.space(0)[:0], parts[i][:n])
			if err != nil {
				return taken, err
			}
			l.sealed.tail += len(records)
			parts[i], taken = parts[i][n:], taken+n
		}
	}
	return taken, nil
}

// receiveSealed is receiveOnce for a link that is encrypted. It opens every record that is whole, and crypto/tls keeps the
// start of the next.
func (l *link) receiveSealed() (work int, more bool) {
	var arrived buffer
	arrived.borrow(&l.poller.buffers)
	defer arrived.consume(0, &l.poller.buffers)
	space := arrived.space(0)
	n, err := recv(l.fd, space)
	if err != nil || n == 0 {
		return l.nothingRead(err), false
	}
	for l.tls.Feed(space[:n]); l.tls.Pending() && l.state <= broken; {
		work += l.openRecord()
	}
	l.tls.Feed(nil)
	return max(work, 1), n == len(space) && l.state <= broken
}

// openRecord puts the payload of a stream in its place, and all else in the input buffer.
func (l *link) openRecord() (items int) {
	dst := l.placed
	if dst == nil {
		l.in.borrow(&l.poller.buffers)
		dst = l.in.space(secure.RecordPayload)
	}
	n, err := l.tls.Read(dst)
	switch {
	case err != nil:
		l.abort(err)
	case l.placed != nil:
		l.fill(n)
	default:
		l.in.tail += n
		return l.deliver()
	}
	return 0
}
