package oob

import (
	"io"

	"github.com/volley/volley/internal/core"
)

// dialHandshake is the dialer's side of the handshake, up to the claim. It calls heard when the listener shows
// that it is running.
func (c *Config) dialHandshake(conn io.ReadWriter, id ConnID, secret []byte, heard func()) error {
	h := hello{serviceToken(c.Service), toWire(c.Self), toWire(id.Peer), uint32(id.Rail), newNonce()}
	if err := send(conn, ourPreamble, h); err != nil {
		return err
	}
	theirs, err := receive[preamble](conn)
	if err != nil {
		return err
	}
	if err := theirs.check(); err != nil {
		return err
	}
	challenge := reply{Answer: later}
	for ; challenge.Answer == later && err == nil; heard() {
		challenge, err = receive[reply](conn)
	}
	switch {
	case err != nil:
		return err
	case challenge.Answer == exhausted:
		return errExhausted
	case challenge.Answer != yes:
		return errOtherName
	}
	if err := send(conn, prove(secret, dialerRole, h, challenge.Token)); err != nil {
		return err
	}
	proof, err := receive[reply](conn)
	if err == nil && !proof.matches(prove(secret, listenerRole, h, challenge.Token)) {
		return errWrongSecret
	}
	return err
}

// acceptHandshake is the listener's side of the handshake, up to the claim. It asks for the secret only if the hello
// names this process. A refusal only informs the dialer, so errors in sending it are ignored.
func (c *Config) acceptHandshake(conn io.ReadWriter, getSecret func() ([]byte, error)) (ConnID, error) {
	theirs, err := receive[preamble](conn)
	if err != nil {
		return ConnID{}, err
	}
	if err := theirs.check(); err != nil {
		if theirs.Magic == ourPreamble.Magic {
			_ = send(conn, ourPreamble)
		}
		return ConnID{}, err
	}
	h, err := receive[hello](conn)
	if err != nil {
		return ConnID{}, err
	}
	if h.Service != serviceToken(c.Service) || h.To != toWire(c.Self) || h.From == h.To {
		_ = send(conn, ourPreamble, reply{Answer: no})
		return ConnID{}, errOtherName
	}
	if err := send(conn, ourPreamble); err != nil {
		return ConnID{}, err
	}
	secret, err := getSecret()
	if err != nil {
		return ConnID{}, err
	}
	nonce := newNonce()
	if err := send(conn, reply{yes, nonce}); err != nil {
		return ConnID{}, err
	}
	proof, err := receive[reply](conn)
	if err != nil {
		return ConnID{}, err
	}
	if !proof.matches(prove(secret, dialerRole, h, nonce)) {
		_ = send(conn, reply{Answer: no})
		return ConnID{}, errWrongSecret
	}
	id := ConnID{core.Name{Job: h.From.Job, Rank: int(h.From.Rank)}, int(h.Rail)}
	return id, send(conn, prove(secret, listenerRole, h, nonce))
}
