//go:build verbs && linux && cgo

package verbs

import (
	"cmp"
	"errors"
	"sync"
	"time"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/btl/verbs/internal/wire"
	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/sys"
)

// A setup is the part of a handshake that a job's link and a foreign link have in common: steps, tries of a path, and the start
// of the link that the last try has left.
type setup struct {
	*transport
	conn       *oob.Conn
	dialed     bool
	foreign    bool
	mtuWarning *sync.Once

	snapshot []port // of the ports, since a handshake does not hold the lock
	link     *link  // of the present try
}

// step takes one step. If failure is not nil, this end refuses it. Both ends get a pathError if either has.
func (s *setup) step(step wire.Step, own []byte, failure error) (theirs []byte, err error) {
	message := step.Encode(own)
	if failure != nil {
		message = wire.Refuse.Encode([]byte(failure.Error()))
	}
	if _, err := s.conn.Write(message); err != nil {
		return nil, err
	}
	theirs, err = step.Read(s.conn)
	_, refused := errors.AsType[wire.Refusal](err)
	if refused || err == nil && failure != nil {
		return nil, pathError{cmp.Or(failure, err)}
	}
	return theirs, err
}

// describePorts runs under the lock. It takes the snapshot, and returns what the peer is told.
func (s *setup) describePorts() (described []plan.Port) {
	for _, p := range s.ports {
		s.snapshot, described = append(s.snapshot, *p), append(described, p.describe())
	}
	return described
}

// keepSideChannel gives the link its own descriptor of the connection.
func (s *setup) keepSideChannel() error {
	hostWatch := oob.WatchHost(s.conn.Conn, s.host.Timeout)
	fd, err := sys.DupSocket(s.conn.Conn)
	if err == nil {
		s.host.Do(func() { s.link.sideChannel = sideChannel{fd: fd, tls: s.conn.TLS, hostWatch: hostWatch} })
	}
	return err
}

// watchSideChannel runs under the lock, just before the link is attached. It also fails after a fault since the probe.
func (s *setup) watchSideChannel() error {
	l := s.link
	return cmp.Or(l.err, s.watch(l.fd, l.readSideChannel))
}

// openLink runs under the lock, once the link has been attached. The acceptor has no credit until the dialer has done this.
func (s *setup) openLink(sink btl.Sink) {
	l := s.link
	l.sink, l.state = sink, open
	if l.hostWatch != nil {
		s.hostWatch.Start()
	}
	if s.dialed {
		l.credits, l.owed = l.granted, l.device.sizes.Window
		if !l.sendUpdate() {
			s.schedule(l)
		}
		l.device.post()
	}
}

// attachOrAbandon calls attach under the lock, unless err is not nil. After either error it undoes makeQP, before the next Poll.
func (s *setup) attachOrAbandon(err error, attach func() error) error {
	l := s.link
	s.host.Do(func() {
		if err == nil {
			err = attach()
		}
		if err != nil && l != nil {
			s.link = nil
			l.release()
			l.destroy()
		}
	})
	if err != nil && l != nil && s.foreign {
		_ = l.device.teardown() // err is the cause
	}
	return err
}

// abandon undoes makeQP because of an error.
func (s *setup) abandon(why error) { _ = s.attachOrAbandon(why, nil) }

// ackTimeout is plan.AckTimeout for this link. All of a foreign link's tries must fit in the 10 s that a service allows for a handshake.
func (s *setup) ackTimeout() (code int, total time.Duration) {
	if s.foreign {
		return plan.AckTimeout(min(s.host.Timeout, 5*time.Second))
	}
	return plan.AckTimeout(s.host.Timeout)
}
