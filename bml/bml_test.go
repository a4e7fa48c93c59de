package bml_test

import (
	"bytes"
	"cmp"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/volley/volley/bml"
	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/self"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/directory"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/progress"
	"github.com/volley/volley/internal/sandbox"
	"github.com/volley/volley/internal/testing/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const limit = 4000

// callsMark is that of the requests to dial back.
const callsMark = byte(bml.Windows) + byte(bml.Notices)

// A loop is a BML whose only peer is its own process, with two clients.
type loop struct {
	*bml.BML
	t       testing.TB
	self    *bml.Peer
	clients map[bml.Mark]*bml.Datagrams
	got     map[bml.Mark][]string
}

func newLoop(t testing.TB) *loop {
	params, _, err := param.Resolve()
	require.NoError(t, err)
	engine, err := progress.New(params, 1)
	require.NoError(t, err)
	records := directory.New(sandbox.NewExchange(1, nil).Member(0, ""))
	l := &loop{t: t, clients: map[bml.Mark]*bml.Datagrams{}, got: map[bml.Mark][]string{}}
	l.BML = bml.New(bml.Config{Engine: engine, Directory: records, Logger: slog.New(slog.DiscardHandler), Timeout: testenv.Patience, Loopback: self.New()})
	for _, mark := range []bml.Mark{bml.Notices, bml.Hellos} {
		l.clients[mark] = bml.NewDatagrams(l.BML, mark, limit, func(_ *bml.Peer, datagram []byte) error {
			l.got[mark] = append(l.got[mark], string(datagram))
			return nil
		})
	}
	l.Watch(func(core.Name, core.Fate) {}, func(*bml.Peer) {})
	require.NoError(t, l.Open(testenv.Watchdog(t), []byte{}, nil))
	engine.Start(l, nil)
	t.Cleanup(func() { assert.NoError(t, l.Close(testenv.Closing(testenv.Patience))) })
	engine.Do(func() {
		l.UseLoopback()
		l.self = l.Peer(records.Self())
	})
	return l
}

// do calls f with the lock held, and then polls until there is no more work.
func (l *loop) do(f func()) {
	l.Engine.Do(func() {
		f()
		for l.Poll(true) > 0 {
			continue
		}
	})
}

func TestEachClientGetsItsOwnDatagramsWholeAndInOrder(t *testing.T) {
	l, random, want := newLoop(t), rand.New(rand.NewPCG(1, 2)), map[bml.Mark][]string{}
	l.do(func() {
		for i := range 1000 { // more than the link holds
			mark := []bml.Mark{bml.Notices, bml.Hellos}[random.IntN(2)]
			length := []int{0, btl.MinFrame - 1, btl.MinFrame, limit, random.IntN(limit)}[i%5]
			datagram := bytes.Repeat([]byte{byte(i)}, length)
			want[mark] = append(want[mark], string(datagram))
			l.clients[mark].Send(l.self.Name, datagram)
		}
		assert.True(t, l.Busy())
	})
	l.do(func() { assert.Equal(t, want, l.got) })
}

func TestAFrameThatNoClientTakesFailsItsSender(t *testing.T) {
	for want, send := range map[string]func(*loop){
		"no protocol":     func(l *loop) { l.self.SendControl([]byte{byte(bml.Windows)}, nil) },
		"more than 4000 ": func(l *loop) { l.clients[bml.Notices].Send(l.self.Name, make([]byte, limit+1)) },
	} {
		l := newLoop(t)
		l.do(func() { send(l) })
		l.do(func() {
			assert.ErrorIs(t, l.self.Ended, core.ErrProcFailed)
			assert.ErrorContains(t, l.self.Ended, want)
			assert.Empty(t, l.got)
		})
		assert.Equal(t, []int{0}, l.Failures(l.Directory.World()))
	}
}

func TestPartingWaitsForWhatClientsOwe(t *testing.T) {
	l := newLoop(t)
	l.do(func() {
		for range 100 { // more than the link holds
			l.clients[bml.Hellos].Send(l.self.Name, make([]byte, limit))
		}
		l.self.Part()
	})
	l.do(func() {
		assert.Len(t, l.got[bml.Hellos], 100)
		assert.Equal(t, core.ErrPeerClosed, l.self.Ended)
	})
}

func FuzzFrames(f *testing.F) {
	f.Add([]byte{byte(bml.Notices), 'a'}, []byte{byte(bml.Notices) | 1, 'b'})
	f.Add([]byte{}, []byte{1})
	f.Add(append([]byte{callsMark}, `{"Path":[{"Rank":0},`...), append([]byte{callsMark | 1}, `{"Rank":1}],"Text":"?"}`...))
	f.Add([]byte{0xff}, []byte{byte(bml.Hellos) | 2})
	f.Fuzz(func(t *testing.T, first, second []byte) {
		l := newLoop(t)
		l.do(func() {
			link := l.self.Links[0]
			_ = cmp.Or(link.Deliver(first), link.Deliver(second)) // an error would only break the link
			for _, datagram := range slices.Concat(l.got[bml.Notices], l.got[bml.Hellos]) {
				assert.LessOrEqual(t, len(datagram), min(limit, len(first)+len(second)-1))
			}
		})
	})
}
