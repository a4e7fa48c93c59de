package pml_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/sandbox"
	"github.com/volley/volley/internal/testing/fabrics"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/mtl"
	"github.com/volley/volley/pml"
)

// The ranks.
const survivor, victim, bystander = 0, 1, 2

// A stubbornNetwork cannot take back a piece that has matched. It moves one whenever neither of its ranks is
// stalled, even long after Disconnect, unless the survivor has closed its endpoint.
type stubbornNetwork struct {
	*network
	all       []*stubbornEnd // by number
	pieces    []*piece
	stalled   [3]bool
	buffering bool // a send completes at once, from a copy that its endpoint holds
	noBulk    bool // OpenBulk fails
	matches   int  // of pieces
}

type piece struct {
	from, to *stubbornEnd
	send     transfer
	buffered bool
	recv     *transfer // nil until it has matched
}

type stubbornEnd struct {
	*end
	net      *stubbornNetwork
	rank     int
	receives []transfer // for pieces
	closed   bool
}

// A bulkEnd is a stubbornEnd that is an mtl.BulkOpener.
type bulkEnd struct{ *stubbornEnd }

func (e bulkEnd) OpenBulk() (mtl.Transport, error) {
	defer e.lock()()
	if e.net.noBulk {
		return nil, errors.New("no context is free")
	}
	return e.net.newEnd(e.rank), nil
}

func (e *stubbornEnd) Address() []byte { return []byte(strconv.Itoa(e.number)) }

func isPiece(bits uint64) bool { return bits>>(mtl.LeastBits-1) != 0 }

func (e *stubbornEnd) Send(op mtl.Op, to mtl.Peer, bits uint64, buf []byte) (bool, error) {
	if !isPiece(bits) {
		return e.end.Send(op, to, bits, buf)
	}
	defer e.lock()()
	p := &piece{from: e, to: e.net.all[to], send: transfer{op: op, bits: bits, buf: buf}, buffered: e.net.buffering}
	if p.buffered {
		p.send.buf, e.done = bytes.Clone(buf), append(e.done, mtl.Completion{Op: op})
	}
	e.net.pieces = append(e.net.pieces, p)
	return true, nil
}

func (e *stubbornEnd) Recv(op mtl.Op, bits, ignore uint64, buf []byte) (bool, error) {
	if !isPiece(bits) {
		return e.end.Recv(op, bits, ignore, buf)
	}
	defer e.lock()()
	e.receives = append(e.receives, transfer{op: op, bits: bits, buf: buf})
	return true, nil
}

func (e *stubbornEnd) Cancel(op mtl.Op) bool {
	unlock, before := e.lock(), len(e.receives)
	e.receives = slices.DeleteFunc(e.receives, func(r transfer) bool { return r.op == op })
	withdrawn := len(e.receives) < before
	unlock()
	return withdrawn || e.end.Cancel(op)
}

func (e *stubbornEnd) Poll() []mtl.Completion {
	e.net.change(func() {})
	return e.end.Poll()
}

func (e *stubbornEnd) Close() error {
	e.net.change(func() { e.closed = e.rank == survivor })
	return e.end.Close()
}

// change calls f with the lock held, and then moves what can move.
func (n *stubbornNetwork) change(f func()) {
	defer n.lock()()
	f()
	n.pieces = slices.DeleteFunc(n.pieces, func(p *piece) bool {
		if i := slices.IndexFunc(p.to.receives, func(r transfer) bool { return r.bits == p.send.bits }); i >= 0 {
			recv := p.to.receives[i]
			p.recv, p.to.receives = &recv, slices.Delete(p.to.receives, i, i+1)
			n.matches++
		}
		if p.recv == nil || n.stalled[p.from.rank] || n.stalled[p.to.rank] || p.from.closed || p.to.closed {
			return false
		}
		p.to.done = append(p.to.done, mtl.Completion{Op: p.recv.op, Bits: p.send.bits, Len: copy(p.recv.buf, p.send.buf)})
		if !p.buffered {
			p.from.done = append(p.from.done, mtl.Completion{Op: p.send.op})
		}
		return true
	})
}

func (n *stubbornNetwork) newEnd(rank int) *stubbornEnd {
	e := &stubbornEnd{end: &end{network: n.network, number: len(n.ends)}, net: n, rank: rank}
	n.ends, n.all = append(n.ends, e.end), append(n.all, e)
	n.open++
	return e
}

type stubbornJob struct {
	*stubbornNetwork
	t      *testing.T
	ctx    context.Context
	ranks  [3]*volley.Process
	failed chan int // tells the survivor
}

func startStubborn(t *testing.T, opensBulk bool) *stubbornJob {
	n := &stubbornNetwork{network: newNetwork()}
	n.limits.Message, n.limits.Receives = 1<<20, 64
	component := n.component("net", mtl.PriorityHardware)
	component.Open = func(config mtl.Config) (mtl.Transport, error) {
		defer n.lock()()
		e := n.newEnd(config.Self.Rank)
		if opensBulk {
			return bulkEnd{e}, nil
		}
		return e, nil
	}
	pml.Offer(t, component)
	j := &stubbornJob{stubbornNetwork: n, t: t, ctx: testenv.Watchdog(t), failed: make(chan int, 1)}
	exchange := sandbox.NewExchange(len(j.ranks), nil)
	require.NoError(t, errors.Join(testenv.Together(len(j.ranks), func(rank int) (err error) {
		launcher := fabrics.Accuser{Modex: exchange.Member(rank, "")}
		if rank == survivor {
			launcher.Failed = j.failed
		}
		j.ranks[rank], err = volley.Init(j.ctx, volley.WithParam("btl", "tcp"), volley.WithModex(launcher))
		return err
	})...))
	t.Cleanup(func() {
		for _, p := range j.ranks {
			_ = p.Close()
		}
		assert.Zero(t, n.count(&n.open), "endpoints are left open")
	})
	return j
}

// A longMessage has been started at both ends.
type longMessage struct {
	send, recv volley.Request
	out, in    []byte
}

func filled(with byte) []byte { return bytes.Repeat([]byte{with}, 100_000) }

// startLong returns once the message has matched in the network.
func (j *stubbornJob) startLong(from, to int) *longMessage {
	before, m := j.count(&j.matches), &longMessage{out: filled(1), in: filled(0)}
	m.send, m.recv = j.ranks[from].World().Isend(to, 0, m.out), j.ranks[to].World().Irecv(from, 0, m.in)
	until(j.ctx, j.t, func() bool { return j.count(&j.matches) > before })
	return m
}

// startWith is startLong between the survivor and a rank. It also returns the survivor's request and buffer.
func (j *stubbornJob) startWith(rank int, sends bool) (*longMessage, volley.Request, []byte) {
	if sends {
		m := j.startLong(survivor, rank)
		return m, m.send, m.out
	}
	m := j.startLong(rank, survivor)
	return m, m.recv, m.in
}

func (j *stubbornJob) arrives(m *longMessage) {
	for _, r := range []volley.Request{m.recv, m.send} {
		_, err := r.Wait(j.ctx)
		require.NoError(j.t, err)
	}
	require.True(j.t, bytes.Equal(filled(1), m.in))
}

func (j *stubbornJob) stall(rank int, stalled bool) { j.change(func() { j.stalled[rank] = stalled }) }

// giveUpVictim returns once the survivor has dropped it.
func (j *stubbornJob) giveUpVictim() {
	j.failed <- victim
	_, err := j.ranks[survivor].World().Recv(j.ctx, victim, 9, nil)
	require.ErrorIs(j.t, err, volley.ErrProcFailed)
}

func (j *stubbornJob) fails(r volley.Request) {
	_, err := r.Wait(j.ctx)
	require.ErrorIs(j.t, err, volley.ErrProcFailed)
}

func (j *stubbornJob) isPending(r volley.Request) {
	for range 100 {
		_, done, err := r.Test()
		require.False(j.t, done, "it has ended with %v", err)
	}
}

func inBothDirections(t *testing.T, test func(t *testing.T, sends bool)) {
	for _, sends := range []bool{false, true} {
		t.Run(fmt.Sprint("sends=", sends), func(t *testing.T) { test(t, sends) })
	}
}

func TestABufferIsLeftAloneOnceItsRequestHasFailed(t *testing.T) {
	for _, noBulk := range []bool{false, true} {
		t.Run(fmt.Sprint("noBulk=", noBulk), func(t *testing.T) {
			inBothDirections(t, func(t *testing.T, sends bool) {
				j := startStubborn(t, true)
				j.change(func() { j.noBulk, j.stalled[victim] = noBulk, true })
				_, r, buf := j.startWith(victim, sends)
				var theirs []byte
				j.change(func() { theirs = j.pieces[0].recv.buf })
				j.giveUpVictim()
				j.fails(r)
				copy(buf, filled(2))
				j.stall(victim, false)
				j.change(func() {
					assert.True(t, bytes.Equal(filled(2), buf), "it was written")
					assert.False(t, sends && slices.Contains(theirs, 2), "it was read")
				})
				j.arrives(j.startLong(survivor, bystander))
				j.arrives(j.startLong(bystander, survivor))
			})
		})
	}
}

func TestARequestFailsOnlyOnceTheTransportHasLetGo(t *testing.T) {
	inBothDirections(t, func(t *testing.T, sends bool) {
		j := startStubborn(t, false)
		j.stall(victim, true)
		_, r, _ := j.startWith(victim, sends)
		j.giveUpVictim()
		j.isPending(r)
		j.stall(victim, false)
		j.fails(r)
	})
}

func TestCloseEndsARequestThatTheTransportStillHas(t *testing.T) {
	inBothDirections(t, func(t *testing.T, sends bool) {
		j := startStubborn(t, false)
		j.stall(victim, true)
		_, r, _ := j.startWith(victim, sends)
		j.giveUpVictim()
		require.NoError(t, j.ranks[survivor].Close())
		_, done, err := r.Test()
		require.True(t, done)
		require.Error(t, err)
	})
}

func TestAnEndpointClosesOnlyOnceLivePeersHaveFinishedWithIt(t *testing.T) {
	for _, buffering := range []bool{false, true} {
		t.Run(fmt.Sprint("buffering=", buffering), func(t *testing.T) {
			inBothDirections(t, func(t *testing.T, sends bool) {
				j := startStubborn(t, true)
				j.change(func() { j.buffering, j.stalled = buffering, [3]bool{victim: true, bystander: true} })
				live, _, _ := j.startWith(bystander, sends)
				_, r, _ := j.startWith(victim, false)
				j.giveUpVictim()
				j.isPending(r)
				later, _, _ := j.startWith(bystander, sends)
				j.stall(bystander, false)
				j.arrives(live)
				j.arrives(later)
				j.fails(r)
			})
		})
	}
}
