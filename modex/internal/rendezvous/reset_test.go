package rendezvous

import (
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/pmi"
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
			far, err := net.Dial("tcp", j.config.Address)
			if err != nil {
				near.Close()
				continue
			}
			tasks.Go(func() { b.pass(near, far) })
			tasks.Go(func() { b.pass(far, near) })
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
		m := j.joinThrough(box, 1)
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

func (j *job) joinThrough(box *middlebox, rank int) *Member {
	m, err := j.try(rank, func(c *Config) { c.Address = box.address })
	require.NoError(j.t, err)
	return m
}

func TestAResetInALongCopyLosesNothing(t *testing.T) {
	records := map[string][]byte{"key": valueOf(0)}
	for i := range 300 {
		records[fmt.Sprint(i)] = make([]byte, 100)
	}
	for budget := 15_000; budget < 50_000; budget += 9000 {
		j := newJob(t, 2)
		server, box := j.join(0), j.middlebox(budget)
		m := j.joinThrough(box, 1)
		m.KeepCopy()
		fenced := make(chan error)
		go func() { fenced <- j.fence(m) }()
		require.NoError(t, errors.Join(server.Fence(j.ctx, records), <-fenced))
		require.Negative(t, box.budget.Load())
		j.reads(m, 0)
		require.NoError(t, errors.Join(m.Close(), server.Close()))
	}
}

func TestAResetWhileTheServerClosesLosesNoRecord(t *testing.T) {
	for _, size := range []int{2, 3} {
		for budget := 0; budget < 100; budget += 30 {
			j := newJob(t, size)
			server, box := j.join(0), j.middlebox(math.MaxInt)
			members := j.form(server, j.joinThrough(box, 1))
			box.budget.Store(int64(budget))
			members[1].Post(pmi.Note{Verb: pmi.VerbListen})
			require.NoError(t, server.Close())
			j.reads(members[1], 0)
			for _, m := range members[1:] {
				require.NoError(t, m.Close())
			}
		}
	}
}
