//go:build verbs && linux && cgo

package verbs

import (
	"bytes"
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/btl/verbs/internal/wire"
	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/internal/testing/testenv"
)

// This file has foreign peers that do not keep to the protocol.

func TestForeignPeersReachOnlyTheirOwnProbeMemory(t *testing.T) {
	p := connectPair(t, "verbs_buffers=32")
	window := testenv.Random(1, 4096)
	_, err := p.a.Register(window, btl.ForWindow)
	require.NoError(t, err)
	defer p.a.Deregister(window)
	job := p.a.link.device
	region, _, _ := job.persistent[btl.ForWindow].Find(window)
	otherServer, otherClient := p.join()

	probeOf := func(d *device) wire.Key { return wire.Key{Address: d.probed.address, RemoteKey: d.probed.RemoteKey} }
	bufferOf := func(d *device) wire.Key {
		return wire.Key{Address: uint64(sys.Address(d.buffers[0].bytes)), RemoteKey: d.buffers[0].key}
	}
	for name, keyFor := range map[string]func(own *device) wire.Key{
		"own probe":      probeOf,
		"own buffer":     bufferOf,
		"other's probe":  func(*device) wire.Key { return probeOf(otherServer.link.device) },
		"other's buffer": func(*device) wire.Key { return bufferOf(otherServer.link.device) },
		"job's probe":    func(*device) wire.Key { return probeOf(job) },
		"job's window": func(*device) wire.Key {
			return wire.Key{Address: uint64(region.span.Start), RemoteKey: region.RemoteKey}
		},
	} {
		for _, verb := range []btl.Verb{btl.Get, btl.Put} {
			server, client := p.join()
			var got results
			data := bytes.Repeat([]byte{0xee}, 64)
			p.do(func() {
				client.link.queueTransfer(btl.Transfer{Verb: verb, Buf: data}, keyFor(server.link.device), &got)
				p.b.schedule(client.link)
			})
			p.until(func() bool { return got != nil })
			if name == "own probe" && verb == btl.Get {
				assert.NoError(t, got[0])
				assert.Equal(t, make([]byte, len(data)), data)
				continue
			}
			assert.Error(t, got[0], name)
			assert.Equal(t, bytes.Repeat([]byte{0xee}, len(data)), data, name)
			p.awaitEnd(server, client)
			assert.Error(t, server.err, name)
		}
	}
	assert.Equal(t, testenv.Random(1, len(window)), window)
	p.exchange(otherServer, otherClient)
	assert.Equal(t, window, p.stream(window))
}

func TestForeignPeersThatBreakTheProtocolEndTheirLinks(t *testing.T) {
	p := openService(t)
	otherServer, otherClient := p.join()
	head := (&wire.Head{Length: 3}).Append(nil)
	sending := func(imm wire.Immediate, message []byte) func(*link) {
		return func(l *link) {
			copy(l.stageSend(wire.Frame, len(message)), message)
			l.device.requests[l.device.staged-1].Immediate = uint32(imm)
			l.device.post()
		}
	}
	for name, c := range map[string]struct {
		offend func(*link)
		want   error
	}{
		"offered stream":     {sending(wire.NewImmediate(wire.Offered, 0, 0), head), wire.ErrCorrupt},
		"copied stream":      {sending(wire.NewImmediate(wire.Copied, 0, 0), append(head, 1, 2, 3)), wire.ErrCorrupt},
		"more of a stream":   {sending(wire.NewImmediate(wire.More, 0, 0), head), wire.ErrCorrupt},
		"stream read":        {sending(wire.NewImmediate(wire.Frame, 0, 1), head), wire.ErrCorrupt},
		"empty frame":        {sending(wire.NewImmediate(wire.Frame, 0, 0), nil), wire.ErrCorrupt},
		"credit never spent": {sending(wire.NewImmediate(wire.Update, 1, 0), nil), wire.ErrCorrupt},
		"short goodbye":      {func(l *link) { l.writeSideChannel([]byte{1}) }, wire.ErrCorrupt},
		"false goodbye":      {func(l *link) { l.writeSideChannel(wire.Goodbye(1)) }, errFalseGoodbye},
	} {
		server, client := p.join()
		p.do(func() { c.offend(client.link) })
		p.awaitEnd(server, client)
		assert.ErrorIs(t, server.err, c.want, name)
		assert.Empty(t, server.frames, name)
	}
	p.exchange(otherServer, otherClient)
}

func TestForeignFloodsAndSilenceAffectOneLink(t *testing.T) {
	p := openService(t)
	flooded, flooder := p.join()
	unheard, _ := p.join()
	for len(flooded.frames) < 200 {
		require.NoError(t, p.ctx.Err())
		p.until(func() bool {
			flooder.link.granted, flooder.link.credits = 1000, 500
			return !flooder.Send(nil, []byte{1})
		}, p.b)
		p.do(func() {
			before := len(flooded.frames)
			p.a.Poll(true)
			require.LessOrEqual(t, len(flooded.frames)-before, plan.Foreign().Receives)
		})
	}

	// Once the client is no longer polled, it posts no receives.
	stopped := p.b
	p.b = p.open(0, "verbs_buffers=8")
	p.do(func() { unheard.link.granted, unheard.link.credits = 1000, 500 })
	p.until(func() bool {
		return !unheard.Send(nil, make([]byte, 1000)) && int(unheard.link.sent) == plan.Foreign().Receives+plan.Foreign().Sends
	})
	server, client := p.join()
	p.exchange(server, client)
	p.do(client.Shutdown)
	p.do(unheard.Abort)
	p.awaitEnd(server, client, unheard)
	p.b = stopped
}

func TestForeignFramesBeforeAttachingAreRefused(t *testing.T) {
	p, server := openService(t), new(side)
	p.meet(unixSockets(t), p.joining(p.a, server), func(conn *oob.Conn) {
		h := &foreignHandshake{setup: setup{transport: p.b.transport, conn: conn, dialed: true, foreign: true, mtuWarning: new(sync.Once)}}
		assert.NoError(t, h.greet())
		near, far, err := h.learnPath()
		assert.NoError(t, err)
		// The client takes its last step once the server has seen a frame.
		h.conn = &oob.Conn{Conn: interposed{conn, func(message []byte) {
			if wire.Step(message[0]) != wire.Probed {
				return
			}
			p.do(func() {
				h.link.stageSend(wire.Frame, 1)
				h.link.device.post()
			})
			for seen := false; !seen && p.ctx.Err() == nil; {
				p.do(func() {
					for l := range p.a.devices[0].allLinks() {
						seen = l.err != nil
					}
				})
			}
		}}}
		err = h.tryPath(p.ctx, near, far, h.theirs)
		h.abandon(errors.Join(err, errAborted))
	})
	assert.ErrorContains(t, server.joined, wire.ErrCorrupt.Error())
	assert.Nil(t, server.link)
}

// An interposed connection calls a function before each Write.
type interposed struct {
	*oob.Conn
	before func([]byte)
}

func (c interposed) Write(b []byte) (int, error) {
	c.before(b)
	return c.Conn.Write(b)
}

func TestForeignClientsGetFewTries(t *testing.T) {
	p, server, tries := openService(t), new(side), 0
	ports := slices.Repeat([]plan.Port{p.b.ports[0].Port}, 16)
	p.meet(unixSockets(t), p.joining(p.a, server), func(conn *oob.Conn) {
		s := &setup{conn: conn}
		_, err := s.step(wire.Greeting, wire.AppendPorts(nil, ports), nil)
		assert.NoError(t, err)
		for ; ; tries++ {
			if _, err := s.step(wire.Choosing, nil, nil); err != nil {
				return
			}
			_, err := s.step(wire.Endpoints, nil, errors.New("try again"))
			assert.True(t, isPathError(err))
		}
	})
	assert.Equal(t, plan.MostTries, tries)
	assert.ErrorContains(t, server.joined, "try again")
	assert.Zero(t, p.a.ports[0].suspectUntil)
	assert.Empty(t, p.a.devices[0].foreign)
}
