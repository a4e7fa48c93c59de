package rendezvous

import (
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A middlebox passes connections on to a server, and resets one at both ends when it has carried so many bytes.
type middlebox struct {
	address string
	budget  atomic.Int64 // bytes until the next reset; after it, none follows
}

func (j *job) middlebox(budget int) *middlebox {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(j.t, err)
	b := &middlebox{address: listener.Addr().String()}
	b.budget.Store(int64(budget))
	var tasks sync.WaitGroup
	j.t.Cleanup(func() {
		listener.Close()
		tasks.Wait()
	})
	tasks.Go(func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			if far, err := net.Dial("tcp", j.config.Address); assert.NoError(j.t, err) {
				tasks.Go(func() { b.pass(near, far) })
				tasks.Go(func() { b.pass(far, near) })
			}
		}
	})
	return b
}

func (b *middlebox) pass(from, to net.Conn) {
	defer from.Close()
	defer to.Close()
	for buf := make([]byte, 32); ; {
		n, err := from.Read(buf)
		left := b.budget.Add(-int64(n))
		if errors.Is(err, io.EOF) {
			return
		} else if err != nil || left < 0 && left+int64(n) >= 0 {
			_, _ = from.(*net.TCPConn).SetLinger(0), to.(*net.TCPConn).SetLinger(0)
			return
		}
		_, _ = to.Write(buf[:n])
	}
}

func TestAResetAtAnyMomentLosesNothing(t *testing.T) {
	for budget, wasReset := 0, true; wasReset; budget += 41 {
		j := newJob(t, 2)
		server, box := j.join(0), j.middlebox(budget)
		m, err := j.try(1, func(c *Config) { c.Address = box.address })
		require.NoError(t, err, budget)
		if budget%2 == 0 {
			m.KeepCopy()
		}
		j.form(server, m)
		j.reads(m, 0)
		j.reads(server, 1)
		require.Empty(t, j.ask(server, 1), "a reset says nothing about the rank")
		require.NoError(t, m.ctx.Err(), budget)
		wasReset = box.budget.Swap(-1) < 0
		require.NoError(t, m.Close())
		require.NoError(t, server.Close())
	}
}
