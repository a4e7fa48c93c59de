package actors

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"time"

	"github.com/volley/volley"
	"github.com/volley/volley/service"
)

// A Load is goroutines that each make one short, long or slow call after another.
type Load struct {
	Seed             uint64
	Callers, Streams int
	Impatient        bool // some calls have a deadline that they may miss
}

func (p *player) StartLoad(l Load, _ *None) error {
	p.resting.Store(false)
	for i := range l.Callers + l.Streams {
		random := rand.New(rand.NewPCG(l.Seed, uint64(p.id)<<16+uint64(i)))
		if i < l.Callers {
			p.loaded.Go(func() { p.keepCalling(random, l.Impatient) })
		} else {
			p.loaded.Go(func() { p.keepStreaming(random) })
		}
	}
	return nil
}

func (p *player) StopLoad(None, *None) error {
	p.resting.Store(true)
	p.loaded.Wait()
	return nil
}

// nextSpec has enough slow calls to leave the processors some time for other tests.
func (p *player) nextSpec(random *rand.Rand) Spec {
	s := Spec{Number: p.ledger.open(p.id), Request: random.IntN(200), Reply: random.IntN(200)}
	switch random.IntN(8) {
	case 0:
		s.Request, s.Reply = random.IntN(4<<10<<random.IntN(9)), random.IntN(4<<10<<random.IntN(9))
	case 1:
		s.Work = time.Duration(1 + random.Int64N(int64(20*time.Millisecond)))
	}
	return s
}

func (p *player) keepCalling(random *rand.Rand, impatient bool) {
	var request []byte
	room := make([]byte, 0, 256<<10)
	for !p.resting.Load() {
		s := p.nextSpec(random)
		if impatient && random.IntN(4) == 0 {
			s.Timeout = time.Microsecond << random.IntN(15)
		}
		request = s.appendRequest(request[:0])
		p.call(forever, s, request, room)
	}
}

func (p *player) keepStreaming(random *rand.Rand) {
	for !p.resting.Load() {
		if err := p.stream(random); !errors.Is(err, service.ErrInterrupted) {
			must(err)
		}
	}
}

// stream uses one for a while, and then ends it in order. Whatever cuts it short is in the ledger.
func (p *player) stream(random *rand.Rand) error {
	next := func() Spec {
		s := p.nextSpec(random)
		p.ledger[s.Number].onStream.Store(1)
		return s
	}
	s := next()
	stream, err := p.client.Load().DialStream(forever, "stream")
	if err != nil {
		p.record(forever, s, nil, err)
		return err
	}
	defer stream.Close()
	for buf := []byte(nil); ; s = next() {
		last := p.resting.Load() || random.IntN(100) == 0
		buf, err = exchange(stream, s, buf, last)
		if p.record(forever, s, buf, err); err != nil || last {
			return err
		}
	}
}

func exchange(stream net.Conn, s Spec, buf []byte, last bool) (reply []byte, err error) {
	buf = s.appendRequest(buf[:0])
	if _, err := stream.Write(buf); err != nil {
		return nil, err
	}
	if last {
		must(stream.(interface{ CloseWrite() error }).CloseWrite())
		return io.ReadAll(stream)
	}
	reply = slices.Grow(buf[:0], s.replySize())[:s.replySize()]
	_, err = io.ReadFull(stream, reply)
	return reply, err
}

// Converse passes messages around its job, until a rank's load ends.
func (p *player) Converse(None, *None) error {
	world := p.process.World()
	to, from := (world.Rank()+1)%world.Size(), (world.Rank()+world.Size()-1)%world.Size()
	p.loaded.Go(func() {
		for over := []int{0}; over[0] == 0; p.rounds.Add(1) {
			round := int(p.rounds.Load())
			s := Spec{Number: round, Reply: 1 << (round % 19)}
			got := make([]byte, s.replySize())
			if _, err := world.Sendrecv(forever, to, 0, s.appendReply(nil), from, 0, got); err != nil {
				must(fmt.Errorf("round %d: %w", round, err))
			}
			must(s.checkReply(got))
			must(volley.Allreduce(forever, world, []int{bit(p.resting.Load())}, over, volley.Max[int]))
		}
	})
	return nil
}
