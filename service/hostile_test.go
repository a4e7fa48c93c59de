package service

import (
	"bytes"
	"context"
	"io"
	"maps"
	"math"
	"net"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/bml"
	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/secure"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/service/internal/topiclog"
	"github.com/volley/volley/service/internal/wire"
)

// A fakeLink stands for a client that sends what a test likes. It takes frames only while it has room.
type fakeLink struct {
	room   int
	ending bool
}

func (*fakeLink) Limits() btl.Limits { return btl.Limits{MaxFrame: 8 << 10} }
func (l *fakeLink) Shutdown()        { l.ending = true }
func (l *fakeLink) Abort()           { l.ending = true }

func (l *fakeLink) Send([]byte, []byte) bool {
	if l.room == 0 || l.ending {
		return false
	}
	l.room--
	return true
}

// An intruder is the sink of such a link.
type intruder struct {
	server  *Server
	conn    *serverConn
	link    *fakeLink
	sink    btl.Sink
	between func() // follows each frame, unless it is nil
}

func intrude(t testing.TB, s *Server, room int, mended bool) *intruder {
	i := &intruder{server: s, link: &fakeLink{room: room}}
	request := wire.Request{Terms: wire.Terms{MaxMessage: wire.MaxMessage}, Session: wire.ID(pattern(16))}
	var err error
	s.engine.Do(func() {
		i.sink, err = s.attach(bml.Carrier{Link: i.link, Transport: (s.transports() & -s.transports()).String()}, request, wire.Agreement{Mended: mended}, "intruder")
		i.conn = s.conns[request.Session]
	})
	require.NoError(t, err)
	return i
}

// send stops at the first frame that is refused.
func (i *intruder) send(frames ...[]byte) (err error) {
	for _, frame := range frames {
		i.server.engine.Do(func() { err = i.sink.Deliver(frame) })
		if err != nil {
			break
		}
		if i.between != nil {
			i.between()
		}
	}
	return err
}

// leave checks that the server then holds nothing for it.
func (i *intruder) leave(t testing.TB) {
	s := i.server
	s.engine.Lock()
	defer s.engine.Unlock()
	i.sink.Ended(nil)
	assert.NoError(t, s.links.Until(testenv.Watchdog(t), func() bool { return s.conns[i.conn.session] == nil }))
	assert.Equal(t, [4]int{}, [4]int{i.conn.calls, i.conn.held, i.conn.backlog, i.conn.backlogBytes})
	for _, m := range s.methods {
		assert.Zero(t, m.stats.Pending)
	}
	for _, topic := range s.topics {
		assert.Equal(t, [4]int{}, [4]int{len(topic.subscribers), len(topic.pacers), len(topic.idle), topic.relays})
	}
	assert.Equal(t, [2]int{}, [2]int{s.subscribers, i.conn.staged.size})
}

func frame(kind wire.Kind, id, number int, bytes ...byte) []byte {
	return append(wire.Header{Kind: kind, ID: uint16(id), Number: uint32(number)}.Append(nil), bytes...)
}

func request(kind wire.Kind, id, length int, deadline wire.Deadline, name string, bytes ...byte) []byte {
	h := wire.Header{Kind: kind, Detail: uint8(len(name)), ID: uint16(id), Number: uint32(length)}
	return append(wire.AppendRequest(h.Append(nil), deadline, name), bytes...)
}

func marked(kind wire.Kind, detail, id, number int, mark topiclog.Mark, bytes ...byte) []byte {
	h := wire.Header{Kind: kind, Detail: uint8(detail), ID: uint16(id), Number: uint32(number)}
	return append(wire.AppendMark(h.Append(nil), mark), bytes...)
}

func subscribe(id int, policy Policy, from topiclog.Mark) []byte {
	return marked(wire.Subscribe, 1, id, int(policy)|wire.FromMark, from, []byte("a ticket"+"t")...)
}

func breaches() map[string][][]byte {
	call := func(id, length int, bytes ...byte) []byte {
		return request(wire.Call, id, length, wire.NoDeadline, "echo", bytes...)
	}
	open := request(wire.Open, 0, 0, wire.Never, "stream")
	var start topiclog.Mark
	lossy, unsubscribe := subscribe(0, Lossy, start), marked(wire.Unsubscribe, 0, 0, 0, start)
	return map[string][][]byte{
		"a mark cut short":              {lossy[:20]},
		"a topic's name cut short":      {lossy[:24]},
		"no policy":                     {subscribe(0, 0, start)},
		"too many subscriptions":        {subscribe(wire.MaxSubscriptions, Lossy, start)},
		"a Subscribe before the answer": {lossy, lossy},
		"progress of nothing":           {marked(wire.Progress, 0, 0, 0, start)},
		"a run":                         {lossy, marked(wire.Run, 0, 0, 0, start)},
		"a second Unsubscribe":          {lossy, unsubscribe, unsubscribe},
		"an empty frame":                {{}},
		"an unknown kind":               {frame(99, 0, 0)},
		"an answer":                     {frame(wire.Answer, 0, 0)},
		"a name cut short":              {call(0, 0)[:18]},
		"an ID past the limit":          {call(wire.MaxCalls, 0)},
		"an ID in use":                  {call(0, 0), call(0, 0)},
		"a request too long":            {call(0, 64<<20+1)},
		"too many long requests":        {call(0, 64<<20), call(1, 64<<20), call(2, wire.Short+1)},
		"more than was announced":       {call(0, 2, 1), frame(wire.More, 0, 0, 2, 3)},
		"more of nothing":               {frame(wire.More, 0, 0, 1)},
		"an empty piece":                {call(0, 2), frame(wire.More, 0, 0)},
		"a second Cancel":               {call(0, 2), frame(wire.Cancel, 0, 0), frame(wire.Cancel, 0, 0)},
		"data for no stream":            {frame(wire.Data, 0, 0, 1)},
		"data past the credit":          {open, frame(wire.Data, 0, 0, make([]byte, wire.StreamWindow)...), frame(wire.Data, 0, 0, 1)},
		"data after EOF":                {open, frame(wire.EOF, 0, 0), frame(wire.Data, 0, 0, 1)},
		"credit past the window":        {open, frame(wire.Credit, 0, 1)},
		"a second Close":                {open, frame(wire.Close, 0, 0), frame(wire.Close, 0, 0)},
	}
}

func TestABreachOfTheProtocolEndsOnlyItsSession(t *testing.T) {
	r := onOne(t)
	r.server.Streams("stream")
	c := r.connect()
	for name, frames := range breaches() {
		i := intrude(t, r.server, 0, false)
		last := len(frames) - 1
		assert.NoError(t, i.send(frames[:last]...), name)
		assert.ErrorIs(t, i.send(frames[last]), wire.ErrCorrupt, name)
		i.leave(t)
		r.echoes(c, 8)
	}
}

func TestAnAnnouncedRequestTakesNoMemory(t *testing.T) {
	r := onOne(t)
	i := intrude(t, r.server, 0, false)
	before := testenv.LiveHeap()
	require.NoError(t, i.send(request(wire.Call, 0, 64<<20, wire.Never, "echo", 1), request(wire.Call, 1, 64<<20, wire.Never, "echo", 1)))
	assert.Less(t, testenv.LiveHeap()-before, 1<<20)
	i.leave(t)
}

func TestAClientThatNeverReadsStopsGettingItsCallsRun(t *testing.T) {
	r := onOne(t)
	const size = 1 << 20
	r.server.Handle("amplify", func(_ context.Context, _, reply []byte) ([]byte, error) {
		return append(reply, make([]byte, size)...), nil
	})
	c, i := r.connect(), intrude(t, r.server, 0, false)
	for id := range wire.MaxCalls {
		require.NoError(t, i.send(request(wire.Call, id, 0, wire.Never, "amplify")))
		r.until(&r.server.end, func() bool { return i.conn.running == 0 && !i.conn.isRunnable() })
	}
	r.echoes(c, size)
	r.server.engine.Do(func() { assert.Equal(t, mostBacklog/size+1, i.conn.backlog) })
	i.leave(t)
}

func TestSubscribersThatNeverReadHoldOneMessageOfTheServers(t *testing.T) {
	r := onOne(t)
	p := r.topic(r.server, 8<<20)
	p.publish(1, p.longest)
	i, before := intrude(t, r.server, 0, false), testenv.LiveHeap()
	for id := range wire.MaxSubscriptions {
		require.NoError(t, i.send(subscribe(id, Lossy, topiclog.Mark{})))
	}
	p.engine.Do(func() { i.link.room = 2 * wire.MaxSubscriptions })
	r.until(&r.server.end, func() bool { return i.link.room == 0 })
	p.engine.Do(func() { assert.Positive(t, i.conn.staged.size) })
	p.publish(20, p.longest)
	assert.Less(t, testenv.LiveHeap()-before, 2*p.longest)
	assert.ErrorIs(t, i.send(marked(wire.Progress, 0, 0, 1<<31, topiclog.Mark{})), wire.ErrCorrupt, "credit past the window")
	i.leave(t)
}

func TestAFalseMarkHoldsNobodyElseUp(t *testing.T) {
	r := newRig(t, "tcp")
	p := r.topic(r.server, 1<<20)
	require.NoError(t, p.Publish(r.ctx, append([]byte{1}, make([]byte, 99)...))) // it passes for an empty record, and then for none
	i := intrude(t, r.server, math.MaxInt, false)
	require.NoError(t, i.send(subscribe(0, Lossy, topiclog.Mark{Position: 8})))
	r.until(&r.server.end, func() bool { return len(p.idle) == 1 })
	f := r.subscribe(r.connect(), Reliable)
	r.until(&r.server.end, func() bool { return len(p.idle) == 2 && !p.tidying })
	p.engine.Do(p.startStream)
	p.publish(1000, 100)
	f.readTo(1000)
	require.NoError(t, f.Close())
	p.untilSubscribers(1)
	i.leave(t)
}

func TestClientsTakeTurns(t *testing.T) {
	r := onOne(t)
	order := make(chan byte, wire.MaxCalls+1)
	r.server.Handle("note", func(_ context.Context, request, _ []byte) ([]byte, error) {
		order <- request[0]
		return nil, nil
	})
	c, i := r.connect(), intrude(t, r.server, 0, false)
	p := &r.server.workers
	r.server.engine.Do(func() { p.summoned = true }) // so that none comes yet
	for id := range wire.MaxCalls {
		require.NoError(t, i.send(request(wire.Call, id, 1, wire.Never, "note", 'f')))
	}
	result := start(r.ctx, c, "note", []byte{'c'})
	r.until(&r.server.end, func() bool { return p.ready.Len() == 2 })
	r.server.engine.Do(func() {
		p.ready.Pop().listed = false
		p.offer(i.conn)
		assert.NotSame(t, i.conn, *p.ready.At(0), "a client that has had its turn goes to the back")
		r.server.methods["note"].pace, p.summoned = pace{}, false
		p.summon()
	})
	assert.NoError(t, <-result)
	i.leave(t)
}

// fuzzFrames cuts its input into frames, each after its length in one byte.
func fuzzFrames(input []byte) (frames [][]byte) {
	for len(input) > 0 {
		end := min(1+int(input[0]), len(input))
		frames, input = append(frames, input[1:end]), input[end:]
	}
	return frames
}

func FuzzFramesFromAClient(f *testing.F) {
	seeds := slices.Collect(maps.Values(breaches()))
	for _, policy := range policies {
		at := topiclog.Mark{Position: 112, Count: 1}
		seeds = append(seeds, [][]byte{subscribe(0, policy, at), marked(wire.Progress, 1, 0, 0, at), subscribe(0, policy, at), marked(wire.Sleep, 0, 0, 0, at)})
	}
	for _, frames := range seeds {
		var plain, mended []byte
		for _, frame := range frames {
			frame = frame[:min(len(frame), 200)]
			plain = append(append(plain, byte(len(frame))), frame...)
			mended = append(append(mended, byte(10+len(frame)), 1, 0, 0, 0, 0, 0, byte(len(frame)), 0, 0, 0), frame...)
		}
		f.Add(plain, uint8(1), false)
		f.Add(mended, uint8(9), true)
	}
	p := newProcess(f)
	f.Fuzz(func(t *testing.T, input []byte, room uint8, mended bool) {
		s := NewServer(p)
		defer s.Close() //nolint:errcheck // it never fails
		s.Handle("echo", echo)
		s.Streams("stream")
		topic, err := s.Topic("t", topiclog.MinSize)
		require.NoError(t, err)
		i, frames := intrude(t, s, int(room), mended), fuzzFrames(input)
		i.between = func() {
			s.engine.Do(s.engine.Poll)
			if topic.writer.Position < topiclog.MinSize/2 { // else it might wait
				assert.NoError(t, topic.Publish(context.Background(), make([]byte, 100)))
			}
		}
		half := len(frames) * int(room) / math.MaxUint8
		if i.send(frames[:half]...) == nil {
			if room%2 == 0 {
				s.engine.Do(s.drain)
			}
			_ = i.send(frames[half:]...) // any error will do
		}
		i.leave(t)
	})
}

func FuzzFramesFromAServer(f *testing.F) {
	at := topiclog.Mark{Position: 64, Count: 7}
	subscribed := func(id int) []byte {
		return marked(wire.Subscribed, 0, id, topiclog.MinSize, at, wire.Grant{}.Append(nil)...)
	}
	for _, frames := range [][][]byte{
		{frame(wire.Answer, 0, 2, 1), frame(wire.More, 0, 0, 2)},
		{frame(wire.Answer, 1, 2, 5, 0), frame(wire.Data, 5, 0, 1), frame(wire.Close, 5, 0)},
		{frame(wire.GoAway, 0, 1), frame(wire.Answer, 1, 0)},
		{subscribed(0), marked(wire.Run, 0, 0, 16, at, 2, 0, 0, 0, 7, 0, 0, 0), marked(wire.Rest, 0, 0, 0, at, make([]byte, 8)...)},
		{subscribed(2), marked(wire.Run, 1, 2, 8, at, 1, 0, 0, 0, 7, 0, 0, 0), marked(wire.Notice, wire.Ended, 2, 0, at)},
		{subscribed(1), marked(wire.Notice, wire.PassedOver, 1, 0, at), subscribed(1), marked(wire.Unsubscribe, 0, 1, 0, at)},
	} {
		var input []byte
		for _, frame := range frames {
			input = append(append(input, byte(len(frame))), frame...)
		}
		f.Add(input)
	}
	p := newProcess(f)
	f.Fuzz(func(t *testing.T, input []byte) {
		c := &Client{dialed: make(chan struct{}), stop: func() {}}
		c.init(p, nil)
		conn := &clientConn{client: c, feeds: map[uint16]*feed{}, retired: make(chan struct{})}
		c.engine.Lock()
		defer c.engine.Unlock()
		sink, err := conn.attachFirst(bml.Carrier{Link: &fakeLink{room: 99}, Transport: transports()[0]}, meeting{})
		require.NoError(t, err)
		calls := []*call{{kind: wire.Call, name: "echo"}, {kind: wire.Open, name: "stream"}}
		for _, k := range calls {
			c.start(k)
		}
		for _, policy := range policies {
			s := c.newSubscription("t", policy)
			c.subscriptions = append(c.subscriptions, s)
			s.attach()
		}
		for frames := fuzzFrames(input); len(frames) > 0 && err == nil; frames = frames[1:] {
			conn.link.Flush()
			err = sink.Deliver(frames[0])
			for _, s := range c.subscriptions {
				assert.LessOrEqual(t, readWhatIsThere(s), len(input))
			}
		}
		sink.Ended(err)
		c.close(volley.ErrClosed)
		for _, k := range calls {
			assert.True(t, k.done)
			assert.LessOrEqual(t, k.answer.len(), len(input))
		}
	})
}

// readWhatIsThere is Subscribe and Next for a caller that holds the lock, and does not wait. It returns the length of a message, or 0.
func readWhatIsThere(s *Subscription) int {
	if s.source == nil && len(s.pending) > 0 {
		s.use(s.pending[0])
	}
	if s.source == nil {
		return 0
	}
	s.gap, s.asked = GapError{}, false
	_, _ = s.step(testenv.Ended()) // any error will do
	message, _ := s.take()
	return len(message)
}

// The client has the secret, and then sends the fuzzer's bytes in place of its hello, or of its request.
func FuzzHandshake(f *testing.F) {
	for _, transport := range []wire.Transport{wire.Shm, wire.Verbs, wire.TCP} {
		var input bytes.Buffer
		require.NoError(f, wire.Write(&input, wire.Request{Terms: wire.Terms{Transports: transport}, Epoch: uint32(transport & wire.Verbs)}))
		f.Add(input.Bytes(), true)
		f.Add(append(wire.Magic[:], input.Bytes()...), false)
	}
	p, at := newProcess(f), newPath(f)
	s := NewServer(p)
	s.Handle("echo", echo)
	_, err := s.Listen(at)
	require.NoError(f, err)
	c, err := Dial(context.Background(), p, at)
	require.NoError(f, err)
	f.Fuzz(func(t *testing.T, input []byte, greets bool) {
		socket, err := net.Dial("unix", c.address.place)
		require.NoError(t, err)
		defer socket.Close()
		var conn *oob.Conn
		if greets {
			conn, err = c.introduce(socket, new(wire.Offer))
		} else {
			conn, err = c.secure(socket, secure.Client)
		}
		require.NoError(t, err)
		_, _ = conn.Write(input) // the server may have hung up
		_ = socket.(*net.UnixConn).CloseWrite()
		_, _ = io.Copy(io.Discard, socket)
		assert.NoError(t, <-start(testenv.Watchdog(t), c, "echo", nil))
	})
}
