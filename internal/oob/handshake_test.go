package oob

import (
	"bytes"
	"io"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzHandshake plays a stranger, who has no secret, to both sides.
func FuzzHandshake(f *testing.F) {
	config := Config{Self: name(0), Service: "test"}
	h := hello{Service: serviceToken("test"), From: toWire(name(1)), To: toWire(name(0))}
	replayed := func(role byte) reply { return prove(testSecret, role, h, token{}) }
	asDialer := encode(ourPreamble, h, replayed(dialerRole))
	asListener := encode(ourPreamble, reply{Answer: yes}, replayed(listenerRole))
	f.Add(append(asDialer, yes))
	f.Add(append(asListener, yes))
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n"))
	f.Fuzz(func(t *testing.T, input []byte) {
		in := bytes.NewReader(input)
		conn := struct {
			io.Reader
			io.Writer
		}{in, io.Discard}
		_, err := config.acceptHandshake(conn, func() ([]byte, error) { return testSecret, nil })
		require.Error(t, err)
		require.LessOrEqual(t, len(input)-in.Len(), len(asDialer))

		in.Reset(input)
		require.Error(t, config.dialHandshake(conn, ConnID{Peer: name(1)}, testSecret, func() {}))
		require.LessOrEqual(t, len(input)-in.Len(), len(asListener))
	})
}
