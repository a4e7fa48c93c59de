//go:build verbs && linux && cgo

package verbs

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/btl/verbs/internal/wire"
	"github.com/volley/volley/cgo/ibverbs"
	"github.com/volley/volley/internal/testing/rxe"
	"github.com/volley/volley/internal/testing/testenv"
)

func TestFewSendsAreSignaledAndCreditRidesOnFrames(t *testing.T) {
	const rounds = 640
	p := connectPair(t, "")
	message, completions, posted := make([]byte, 16), 0, p.b.link.posted
	for round := range rounds {
		for _, ends := range [][2]*end{{p.a, p.b}, {p.b, p.a}} {
			from, to := ends[0], ends[1]
			require.True(t, from.link.Send(nil, message))
			for to.frames == round {
				require.NoError(t, p.ctx.Err())
				p.do(func() { completions += to.Poll(false) })
			}
		}
	}
	assert.LessOrEqual(t, completions-2*rounds, 2*rounds/32, "completions of sends")
	assert.EqualValues(t, rounds, p.b.link.posted-posted)
}

func TestABurstSharesAPost(t *testing.T) {
	p := connectPair(t, "")
	for _, size := range []int{8, 1000} {
		want := p.b.frames + 16
		p.a.link.Hold()
		for range 16 {
			require.True(t, p.a.link.Send(nil, make([]byte, size)))
		}
		assert.Equal(t, 16, p.a.link.device.staged)
		p.a.link.Flush()
		p.until(func() bool { return p.b.frames == want })
	}
}

func TestReadsFitThePortAndManyAreInFlight(t *testing.T) {
	p := connectPair(t, "").withCosts(0)
	payload := testenv.Noise(1, 1_000_000)
	p.stream(payload)
	p.b.link.port.maxMessage = 1000
	require.True(t, p.a.link.Stream(nil, payload, p.a))
	p.until(func() bool { return p.b.link.reads > 0 })
	assert.GreaterOrEqual(t, p.b.link.reads, min(p.b.link.mostReads, p.b.link.device.sizes.Share))
	clear(p.b.target[len(payload)-1000:])
	p.until(func() bool { return p.b.placed == 2 })
	require.True(t, bytes.Equal(payload, p.b.target[:len(payload)]))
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
	want := ibverbs.QPAttr{MTU: 512, TrafficClass: 104, Timeout: 16, Retries: 6, RNRTimer: 12, RNRRetries: 7}
	want.ReadsOut, want.ReadsIn = p.a.link.device.attr.MaxReadsOut, p.a.link.device.attr.MaxReadsIn
	if !rxe.InVM() { // InfiniBand may use no route header
		want.TrafficClass = attr.TrafficClass
	}
	assert.Equal(t, want, attr)
}

func TestAPeerThatBreaksTheProtocolEndsItsLink(t *testing.T) {
	head := (&wire.Head{Length: 3}).Append(nil)
	for name, c := range map[string]struct {
		imm      wire.Immediate
		messages [][]byte
	}{
		"unknown kind":        {wire.NewImmediate(9, 0, 0), [][]byte{{1}}},
		"empty frame":         {wire.NewImmediate(wire.Frame, 0, 0), [][]byte{nil}},
		"credit never spent":  {wire.NewImmediate(wire.Update, plan.MaxWindow, 0), [][]byte{nil}},
		"read, never offered": {wire.NewImmediate(wire.Update, 0, 1), [][]byte{nil}},
		"short offer":         {wire.NewImmediate(wire.Offered, 0, 0), [][]byte{{1}}},
		"more of no stream":   {wire.NewImmediate(wire.More, 0, 0), [][]byte{{1}}},
		"stream in a stream":  {wire.NewImmediate(wire.Copied, 0, 0), slices.Repeat([][]byte{append(head, 1, 2)}, 2)},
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
		_, err := New(with(t, settings), nil).Open(btl.Host{Logger: discard, Do: func(f func()) { f() }})
		assert.ErrorContains(t, err, reason)
	}
}

func TestAPortsTrafficClassIsUsedUnlessOneIsSet(t *testing.T) {
	system := fstest.MapFS{
		"sys/class/infiniband/mlx5_0/tc/1/traffic_class":            {Data: []byte("Global tclass=106\n")},
		"sys/kernel/config/rdma_cm/mlx5_0/ports/1/default_roce_tos": {Data: []byte("0\n")},
		"sys/kernel/config/rdma_cm/irdma0/ports/1/default_roce_tos": {Data: []byte("96\n")},
	}
	for settings, want := range map[string][3]int{"": {106, 96, 0}, "verbs_traffic_class=0": {}, "verbs_traffic_class=8": {8, 8, 8}} {
		c := New(with(t, settings), nil).(*transport).config
		c.system = system
		assert.Equal(t, want, [3]int{c.trafficClassOf("mlx5_0", 1), c.trafficClassOf("irdma0", 1), c.trafficClassOf("mlx5_0", 2)}, settings)
	}
}
