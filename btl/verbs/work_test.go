//go:build verbs && linux && cgo

package verbs

import (
	"bytes"
	"encoding/binary"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/btl/verbs/internal/wire"
	"github.com/volley/volley/cgo/ibverbs"
	"github.com/volley/volley/internal/testing/rxe"
)

func cgoCalls(f func()) int {
	before := runtime.NumCgoCall()
	f()
	return int(runtime.NumCgoCall() - before)
}

func TestOneCallToPostAndOneToPoll(t *testing.T) {
	const rounds = 640
	p := connectPair(t, "")
	message, completions := make([]byte, 16), 0
	for round := range rounds {
		for _, ends := range [][2]*end{{p.a, p.b}, {p.b, p.a}} {
			from, to := ends[0], ends[1]
			require.Equal(t, 1, cgoCalls(func() { require.True(t, from.link.Send(nil, message)) }))
			for to.frames == round {
				require.NoError(t, p.ctx.Err())
				require.Equal(t, 1, cgoCalls(func() { completions += to.Poll(false) }))
			}
		}
	}
	assert.LessOrEqual(t, completions-2*rounds, 2*rounds/64, "completions of sends")
	assert.EqualValues(t, rounds, p.b.link.posted, "credit must ride on the frames")
}

func TestABurstSharesAPost(t *testing.T) {
	p := connectPair(t, "")
	for _, size := range []int{8, 2000} {
		want := p.b.frames + 16
		assert.Equal(t, 1, cgoCalls(func() {
			p.a.link.Hold()
			for range 16 {
				require.True(t, p.a.link.Send(nil, make([]byte, size)))
			}
			p.a.link.Flush()
		}))
		p.until(func() bool { return p.b.frames == want })
	}
}

func TestOnlyShortStreamsAreCopied(t *testing.T) {
	p := connectPair(t, "")
	payload := bytes.Repeat([]byte("volley!"), btl.MaxStream/7)
	require.True(t, bytes.Equal(payload, p.stream(payload)))
	for _, e := range []*end{p.a, p.b} {
		assert.Equal(t, [2]int{0, len(payload)}, [2]int{e.link.device.copied, e.link.device.registered})
	}
	require.True(t, bytes.Equal(payload[1:20_001], p.stream(payload[1:20_001])))
	for _, e := range []*end{p.a, p.b} {
		assert.Equal(t, [2]int{20_000, len(payload)}, [2]int{e.link.device.copied, e.link.device.registered})
	}
}

func TestPiecesFitEachEndsDevice(t *testing.T) {
	p := connectPair(t, "")
	p.a.link.port.maxMessage, p.b.link.port.maxMessage = 100_000, 30_000
	payload := bytes.Repeat([]byte("volley!"), 1_000_000/7)
	before := p.b.link.posted
	require.True(t, bytes.Equal(payload, p.stream(payload)))
	assert.EqualValues(t, 10, p.a.link.sent, "offers")
	assert.GreaterOrEqual(t, p.b.link.posted-before, uint64(40), "reads")
}

func TestAPausedReceiverWithEightBuffers(t *testing.T) {
	const burst = 1000
	p := connectPair(t, "verbs_buffers=8")
	if rxe.InVM() {
		before := rxe.Counter(t, p.port, "rcvd_rnr_err")
		defer func() { assert.Equal(t, before, rxe.Counter(t, p.port, "rcvd_rnr_err"), "the receiver was not ready") }()
	}
	var sent uint32
	send := func() {
		for sent < burst && p.a.link.Send(nil, binary.LittleEndian.AppendUint32(nil, sent)) {
			sent++
		}
	}
	resume := time.Now().Add(200 * time.Millisecond)
	p.until(func() bool { send(); return time.Now().After(resume) }, p.a)
	require.Less(t, sent, uint32(8))
	p.until(func() bool {
		send()
		if p.b.frames > 0 {
			require.EqualValues(t, p.b.frames-1, binary.LittleEndian.Uint32(p.b.last))
		}
		return p.b.frames == burst
	})
}

func TestQueuePairSettings(t *testing.T) {
	p := connectPair(t, "verbs_mtu=512 verbs_service_level=3 verbs_traffic_class=104")
	attr, err := p.a.link.qp.Query()
	require.NoError(t, err)
	want := ibverbs.QPAttr{MTU: 512, TrafficClass: 104, Timeout: 18, Retries: 6, RNRTimer: 12, RNRRetries: 7}
	if !rxe.InVM() { // InfiniBand may use no route header
		want.TrafficClass = attr.TrafficClass
	}
	assert.Equal(t, want, attr)
}

func TestAPeerThatBreaksTheProtocolEndsItsLink(t *testing.T) {
	piece := func(total, length int) []byte { return (&wire.Piece{Total: total, Length: length}).Append(nil) }
	for name, c := range map[string]struct {
		imm      wire.Immediate
		messages [][]byte
	}{
		"unknown kind":          {wire.NewImmediate(9, 0, 0), [][]byte{{1}}},
		"empty frame":           {wire.NewImmediate(wire.Frame, 0, 0), [][]byte{nil}},
		"credit never spent":    {wire.NewImmediate(wire.Update, plan.MaxWindow, 0), [][]byte{nil}},
		"piece never offered":   {wire.NewImmediate(wire.Update, 0, 1), [][]byte{nil}},
		"short offer":           {wire.NewImmediate(wire.Offered, 0, 0), [][]byte{{1}}},
		"piece past its stream": {wire.NewImmediate(wire.Copied, 0, 0), [][]byte{append(piece(3, 2), 1, 2), append(piece(3, 2), 3, 4)}},
	} {
		t.Run(name, func(t *testing.T) {
			p := connectPair(t, "verbs_buffers=8")
			d := p.a.link.device
			for _, message := range c.messages {
				copy(p.a.link.stageSend(wire.Frame, len(message)), message)
				d.requests[d.staged-1].Immediate = uint32(c.imm)
			}
			d.post()
			p.until(func() bool { return p.a.ended && p.b.ended })
			require.ErrorIs(t, p.b.err, wire.ErrCorrupt)
			require.Error(t, p.a.err)
		})
	}
}

func TestOpenSaysWhyNoPortCanBeUsed(t *testing.T) {
	port := rxe.Need(t)[0]
	for settings, reason := range map[string]string{
		"verbs_devices=absent0":                           "left out by verbs_devices",
		"verbs_devices=" + port + "0":                     port + ": left out by verbs_devices",
		"verbs_devices=" + port + " verbs_gid=192.0.2.77": port + ": verbs_gid picks none of its GIDs [",
	} {
		_, err := New(with(t, settings)).Open(btl.Host{Logger: discard})
		assert.ErrorContains(t, err, reason)
	}
}
