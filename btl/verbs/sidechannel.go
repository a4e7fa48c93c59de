//go:build verbs && linux && cgo

package verbs

import (
	"errors"
	"syscall"
	"time"

	"github.com/volley/volley/btl/verbs/internal/wire"
	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/secure"
	"github.com/volley/volley/internal/sys"
)

var (
	errNoGoodbye    = errors.New("the connection closed without a goodbye")
	errFalseGoodbye = errors.New("the peer's goodbye counts messages that never arrived")
)

// longestLag is how long a message may take to reach the completion queue once the adapter has acknowledged it.
const longestLag = time.Second

// A sideChannel is the connection through which a link was set up. The peer's kernel answers its probes, which an adapter alone
// would do even for a host that has hung.
type sideChannel struct {
	fd                 int // or -1
	tls                *secure.Conn
	hostWatch          *oob.HostWatch // or nil
	goodbye            [wire.GoodbyeSize]byte
	gotGoodbye, hungUp bool        // the whole goodbye has arrived; the channel closed without one
	lagging            *time.Timer // nil unless the goodbye has come before the messages that it counts
}

// writeSideChannel puts a few bytes into the socket's empty buffer, which fails only if the peer has gone.
func (l *link) writeSideChannel(b []byte) {
	record, _ := l.tls.Seal(nil, b)
	_ = sys.Send(l.fd, record)
}

// hasAll reports whether all that the peer sent before its goodbye is here, or is not wanted.
func (l *link) hasAll() bool { return l.discarding || l.received >= wire.ParseGoodbye(l.goodbye) }

// awaitLastMessages bounds the wait for them, since nothing else would end a link whose goodbye is false. The link still ends in
// order if they are in the completion queue by then.
func (l *link) awaitLastMessages() {
	if l.lagging == nil {
		l.lagging = time.AfterFunc(longestLag, func() { l.device.transport.host.Do(func() { l.lose(errFalseGoodbye) }) })
	}
}

// readSideChannel reads the side channel. Closing without a goodbye is how a crash looks, and a fault at the peer's end.
func (l *link) readSideChannel() {
	if l.gotGoodbye || l.hungUp {
		return
	}
	record := make([]byte, wire.GoodbyeSize+secure.RecordOverhead)
	arrived, err := sys.Read(l.fd, record)
	var n int
	if arrived > 0 {
		l.tls.Feed(record[:arrived])
		n, err = l.tls.Read(l.goodbye[:])
	}
	switch {
	case errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EINTR):
	case arrived == 0 || err != nil:
		l.hungUp = true
		l.lose(errNoGoodbye)
	case n == len(l.goodbye):
		l.gotGoodbye, l.state = true, max(l.state, peerLeaving)
		l.poller.forget(l.fd)
		l.poller.schedule(l)
	case n > 0:
		l.lose(wire.ErrCorrupt)
	}
}

func (l *link) closeSideChannel() {
	if l.fd >= 0 {
		l.poller.forget(l.fd)
		sys.Close(l.fd)
	}
	if l.lagging != nil {
		l.lagging.Stop()
	}
	l.hostWatch = nil
}

// checkHosts ends the links whose hosts are lost, and reports whether any is left to watch.
func (t *transport) checkHosts() (again bool) {
	for _, d := range t.devices {
		for l := range d.allLinks() {
			if l.hostWatch == nil {
				continue
			}
			again = true
			if err := l.hostWatch.Check(l.fd); err != nil {
				l.lose(err)
			}
		}
	}
	return again
}

// Stalled implements btl.Staller.
func (l *link) Stalled() bool { return l.hostWatch != nil && l.hostWatch.Stalled() }
