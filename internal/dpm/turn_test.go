package dpm

import (
	"context"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func newPort(t *testing.T) *Port {
	p := &Port{clients: make(chan net.Conn, backlog)}
	p.open, p.markClosed = context.WithCancel(t.Context())
	return p
}

// enqueue adds a client, and returns its end.
func (p *Port) enqueue() net.Conn {
	near, far := net.Pipe()
	p.queue(near)
	return far
}

func TestClientsThatAreStoppedKeepTheirPlaceAndDelayNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, start := newPort(t), time.Now()
		stopped := []net.Conn{p.enqueue(), p.enqueue(), p.enqueue()}
		admitted := func(conn net.Conn, calls int) <-chan error {
			result := make(chan error, 1)
			go func() { result <- awaitTurn(conn, calls) }()
			c, err := p.next(t.Context())
			require.NoError(t, err)
			require.Equal(t, firstPatience<<calls, c.patience)
			_, err = c.conn.Write([]byte{comeIn})
			require.NoError(t, err)
			return result
		}
		require.NoError(t, <-admitted(p.enqueue(), 0))
		require.Equal(t, 3*answerTime, time.Since(start))
		require.NoError(t, <-admitted(stopped[1], 2))
	})
}

func TestAClientThatStopsHalfWayIsDroppedOnlyForAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPort(t)
		conn, _ := net.Pipe()
		result := make(chan error, 1)
		go func() {
			_, err := (&socket{conn: conn, server: true, patience: firstPatience, impatient: p.hasClients}).Swap(t.Context(), nil)
			result <- err
		}()
		time.Sleep(time.Hour + 1)
		require.Empty(t, result)
		p.enqueue()
		time.Sleep(firstPatience)
		require.ErrorIs(t, <-result, errHungUp)
	})
}
