package tcp

import (
	"context"
	"errors"
	"fmt"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/oob/inet"
	"github.com/volley/volley/internal/secure"
	"github.com/volley/volley/internal/sys"
)

// A handshake is one end's state while a link is set up.
type handshake struct {
	*transport
	conn   *oob.Conn
	id     oob.ConnID
	dialed bool

	adopt inet.Adopter // nil unless the link stands in for another transport's

	link   *link
	offer  btl.Link // link, or a wrapper that can be resumed
	theirs terms
}

// join turns an authenticated connection into a link.
func (t *transport) join(ctx context.Context, conn *oob.Conn, id oob.ConnID, dialed bool) error {
	if id.Rail >= t.rails {
		conn.Close()
		return fmt.Errorf("the peer wants link %d, but tcp_links is %d", id.Rail+1, t.rails)
	}
	if dialed {
		t.contacted.Store(id.Peer, nil)
	}
	return t.Join(ctx, conn, id, dialed, nil)
}

// IsOpen implements inet.StandIn.
func (t *transport) IsOpen() bool { return t.isOpen.Load() }

// Works implements inet.StandInLink.
func (l *link) Works() bool { return l.state == open }

// Join implements inet.StandIn. adopt is nil for a link of this transport's own.
func (t *transport) Join(ctx context.Context, conn *oob.Conn, id oob.ConnID, dialed bool, adopt inet.Adopter) error {
	defer conn.Close()
	fd, err := sys.DupSocket(conn.Conn)
	if err != nil {
		return err
	}
	h := &handshake{transport: t, conn: conn, id: id, dialed: dialed, adopt: adopt, link: &link{poller: &t.poller, fd: fd}}
	err = h.agree()
	if err == nil && dialed {
		err = h.awaitReady()
		if err != nil && !conn.Resumed && oob.OwesGoodbye(context.Cause(ctx)) {
			h.say(h.link.tls, goodbye) // in case the peer has attached
		}
	}
	if err != nil {
		sys.Close(fd)
		return err
	}
	conn.Close()
	t.host.Do(func() { err = h.attach(h.offerLink) })
	return err
}

// agree swaps terms, and sets the link up by the stricter ones.
func (h *handshake) agree() (err error) {
	ours := termsHead{Policy: h.policy, Remote: !oob.StaysOnHost(h.conn), Resumes: h.conn.Resumed, Hurries: canHurryAck}
	if !h.dialed {
		err = writeTerms(h.conn, ours, h.connector.Record())
	}
	if err == nil {
		h.theirs, err = readTerms(h.conn)
	}
	if err == nil && h.dialed {
		err = writeTerms(h.conn, ours, h.connector.Record())
	}
	if err != nil {
		return fmt.Errorf("the peer did not take the link: %w", err)
	}
	l, remote := h.link, ours.Remote || h.theirs.Remote
	l.hostWatch, h.offer = oob.NewHostWatch(h.conn.Conn, h.host.Timeout), l
	if max(ours.Policy, h.theirs.Policy).Encrypts(remote) {
		l.tls = h.conn.TLS
	}
	if ours.Hurries && h.theirs.Hurries {
		l.nagleAfter = nagleParam.Get(h.params)
	}
	if remote && h.adopt == nil {
		l.redialer = h.connector.NewRedialer(h.conn, h.id, h.dialed, h.theirs.record)
		h.offer = remoteLink{l}
	}
	return nil
}

func (h *handshake) awaitReady() error {
	var answer [1]byte
	switch _, err := h.conn.Read(answer[:]); {
	case err != nil:
		return fmt.Errorf("the peer did not take the link: %w", err)
	case answer[0] == refused:
		return oob.ErrEnded
	case answer[0] != ready:
		return fmt.Errorf("%w: it began with %#x", errCorrupt, answer[0])
	}
	return nil
}

// say puts a few bytes into the socket's empty buffer, through tls unless that is nil. It fails only if the connection has
// ended, which the next read tells.
func (h *handshake) say(tls *secure.Conn, words []byte) {
	if tls != nil {
		words, _ = tls.Seal(nil, words)
	}
	_, _ = send(h.link.fd, words)
}

// attach runs under the lock, and owns the link's descriptor.
func (h *handshake) attach(offer func() (btl.Sink, error)) (err error) {
	l := h.link
	if err := h.add(l); err != nil {
		l.release()
		return err
	}
	l.blocked = true // so that no frame goes before the answer
	l.sink, err = offer()
	if l.state >= closed {
		return err
	}
	switch {
	case h.dialed, err != nil && l.foreign:
	case err != nil && h.theirs.Resumes && !oob.OwesGoodbye(err):
		h.say(h.conn.TLS, []byte{refused})
	default:
		h.say(h.conn.TLS, []byte{ready})
	}
	if err != nil {
		if oob.OwesGoodbye(err) && !l.foreign {
			h.say(l.tls, goodbye)
		}
		l.release()
		l.state = ended
		return err
	}
	l.blocked = false
	l.Flush()
	if l.hostWatch != nil {
		h.hostWatch.Start()
	}
	return nil
}

var errForgotten = errors.New("the link ended in order, and has been forgotten")

// offerLink is Attach, unless the peer resumes a link from an earlier meeting. It does that if it has missed the goodbye.
func (h *handshake) offerLink() (sink btl.Sink, err error) {
	if h.adopt != nil {
		err = h.adopt(h.link, func(wrapped btl.Link) (err error) {
			sink, err = h.host.Attach(h.id.Peer, wrapped)
			return err
		})
		return sink, err
	}
	if _, known := h.contacted.Load(h.id.Peer); !known && h.theirs.Resumes {
		h.connector.Forget(h.id.Peer)
		return nil, errForgotten
	}
	h.contacted.Store(h.id.Peer, nil)
	return h.host.Attach(h.id.Peer, h.offer)
}
