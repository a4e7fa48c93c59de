package oob

import (
	"crypto/rand"

	"github.com/volley/volley/internal/secure"
)

// introduce is the dialer's side of the handshake, up to the claim. It calls heard when the listener shows that it is running.
// Without the secret it can only resume a line.
func (c *Connector) introduce(conn *Conn, s *slot, secret []byte, heard func()) error {
	known, impostor := s.line.recognises(conn)
	if impostor {
		return errOtherName
	}
	h := hello{Service: hashService(c.config.Service), From: toWire(c.config.Self), To: toWire(s.id.Peer), Rail: uint32(s.id.Rail), Epoch: s.id.Epoch}
	rand.Read(h.Nonce[:])
	if err := send(conn, ourPreamble, h, conn.binding.Prove(secret, secure.Client, encode(h))); err != nil {
		return err
	}
	theirs, err := receive[preamble](conn)
	if err == nil {
		err = theirs.check()
	}
	r := reply{Answer: later}
	for ; r.Answer == later && err == nil; heard() {
		r, err = receive[reply](conn)
	}
	switch {
	case err != nil:
		return err
	case r.Answer == exhausted:
		return errExhausted
	case r.Answer == no, r.Answer == wrongSecret && secret == nil: // in the second case it has forgotten the line
		return errOtherName
	case r.Answer == yes && (known || conn.binding.Verify(r.Proof, secret, secure.Server, encode(h))):
		s.line.slotFrom(ConnID{s.id.Peer, s.id.Rail, r.Epoch})
		return nil
	}
	return secure.ErrWrongSecret
}

// receiveHello reads the dialer's first message. A refusal only informs the dialer, so errors in sending one are ignored.
func receiveHello(conn *Conn) (h hello, proof secure.Proof, err error) {
	theirs, err := receive[preamble](conn)
	if err != nil {
		return h, proof, err
	}
	if err := theirs.check(); err != nil {
		if theirs.Magic == ourPreamble.Magic {
			_ = send(conn, ourPreamble)
		}
		return h, proof, err
	}
	h, err = receive[hello](conn)
	if err == nil {
		proof, err = receive[secure.Proof](conn)
	}
	if err == nil {
		err = send(conn, ourPreamble)
	}
	return h, proof, err
}

// authenticate is the listener's side of the handshake, up to the claim. It asks for the secret only if the hello names this process.
// It returns the slot that the dialer wants.
func (c *Connector) authenticate(conn *Conn, getSecret func() ([]byte, error)) (*slot, error) {
	h, proof, err := receiveHello(conn)
	if err != nil {
		return nil, err
	}
	known, impostor := c.findLine(h.connID()).recognises(conn)
	if impostor || h.Service != hashService(c.config.Service) || h.To != toWire(c.config.Self) || h.From == h.To {
		_ = send(conn, reply{Answer: no})
		return nil, errOtherName
	}
	secret, err := getSecret()
	if err != nil {
		return nil, err
	}
	if !known && !conn.binding.Verify(proof, secret, secure.Client, encode(h)) {
		_ = send(conn, reply{Answer: wrongSecret})
		return nil, secure.ErrWrongSecret
	}
	s := c.lineFor(h.connID()).slotFrom(h.connID())
	err = send(conn, reply{yes, conn.binding.Prove(secret, secure.Server, encode(h)), s.id.Epoch})
	if s.id.Epoch != h.Epoch {
		return nil, errSuperseded
	}
	return s, err
}
