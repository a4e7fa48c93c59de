package secure

import (
	"errors"
	"io"
	"net"
	"slices"
)

// A Tunnel is a session whose bytes travel as messages, which its owner carries to the other end in order. It keeps a secret
// private on any transport. It never waits for the other end, and is not safe for concurrent use.
//
//	client                            server
//	Step(nil)       -> hello    ->    Step
//	Step            <- hello    <-
//	                -> proof    ->    Step, and is ready
//	Step, is ready  <- proof    <-
type Tunnel struct {
	conn *Conn // nil until it is ready
	err  error

	// The handshake runs in a goroutine, but only during Step.
	pipe     pipe
	finished bool
}

// Tunnel returns an end whose handshake has yet to begin. It must be closed.
func (k *Key) Tunnel(role Role, secret []byte) *Tunnel {
	t := &Tunnel{pipe: pipe{resume: make(chan struct{}), paused: make(chan struct{})}}
	go func() {
		defer close(t.pipe.paused)
		if _, open := <-t.pipe.resume; open {
			t.conn, t.err = k.authenticate(&t.pipe, role, secret)
		}
		t.finished = true
	}()
	return t
}

// authenticate has the client prove the secret first.
func (k *Key) authenticate(socket net.Conn, role Role, secret []byte) (*Conn, error) {
	c, err := k.Handshake(socket, role)
	if err != nil {
		return nil, err
	}
	for _, prover := range []Role{Client, Server} {
		proof := c.Binding.Prove(secret, prover, nil)
		if prover == role {
			_, err = c.Write(proof[:])
		} else if _, err = io.ReadFull(c, proof[:]); err == nil && !c.Binding.Verify(proof, secret, prover, nil) {
			err = ErrWrongSecret
		}
		if err != nil {
			return nil, err
		}
	}
	return c, nil
}

// Step takes the other end's next message of the handshake, and returns the answer if there is one.
func (t *Tunnel) Step(message []byte) (answer []byte, err error) {
	if !t.finished {
		t.pipe.in, t.pipe.out = message, nil
		t.pipe.resume <- struct{}{}
		<-t.pipe.paused
		answer = t.pipe.out
	}
	return answer, t.err
}

// Ready reports whether the other end has proved the secret, so that Seal and Open may be used.
func (t *Tunnel) Ready() bool { return t.conn != nil }

// Seal returns the message that carries plain.
func (t *Tunnel) Seal(plain []byte) ([]byte, error) { return t.conn.Seal(nil, plain) }

var errCutShort = errors.New("a message ends in the middle of a record")

// Open undoes the other end's Seal.
func (t *Tunnel) Open(message []byte) (plain []byte, err error) {
	plain = slices.Grow(plain, len(message))
	for t.conn.Feed(message); t.conn.Pending() && err == nil; {
		var n int
		n, err = t.conn.Read(plain[len(plain):cap(plain)])
		if n == 0 && err == nil {
			err = errCutShort
		}
		plain = plain[:len(plain)+n]
	}
	return plain, err
}

// Close ends a handshake that is under way.
func (t *Tunnel) Close() {
	if !t.finished {
		close(t.pipe.resume)
		<-t.pipe.paused
	}
}

// A pipe is the socket of a tunnel's handshake. When that runs out of input, it pauses until the next Step.
type pipe struct {
	net.Conn       // nil: crypto/tls only reads and writes
	in, out        []byte
	resume, paused chan struct{}
}

func (p *pipe) Read(b []byte) (int, error) {
	for len(p.in) == 0 {
		p.paused <- struct{}{}
		if _, open := <-p.resume; !open {
			return 0, net.ErrClosed
		}
	}
	n := copy(b, p.in)
	p.in = p.in[n:]
	return n, nil
}

func (p *pipe) Write(b []byte) (int, error) {
	p.out = append(p.out, b...)
	return len(b), nil
}
