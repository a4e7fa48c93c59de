package shm

import "errors"

// An offer lets the sender write part of a get. get_linux.go has its layout.
type offer struct {
	exposure      uint64
	dst           location
	length, chunk int
	serial        uint32
}

func (o *offer) append(b []byte) []byte {
	b = o.dst.append(le.AppendUint64(b, o.exposure))
	return le.AppendUint32(le.AppendUint64(le.AppendUint64(b, uint64(o.length)), uint64(o.chunk)), o.serial)
}

var errBadOffer = errors.New("a damaged offer of single copy")

func parseOffer(b []byte) (offer, error) {
	if len(b) != offerSize {
		return offer{}, errBadOffer
	}
	o := offer{le.Uint64(b), parseLocation(b[8:]), int(le.Uint64(b[20:])), int(le.Uint64(b[28:])), le.Uint32(b[36:])}
	if o.length <= 0 || o.chunk <= 0 || o.chunk > 1<<30 {
		return offer{}, errBadOffer
	}
	return o, nil
}

func (l *link) takeOffer(record []byte) error {
	o, err := parseOffer(record)
	if err == nil && (l.canWrite || o.dst.file != 0) {
		if l.offers.Len() == getSlots { // the oldest one's slot has been reused
			l.offers.Pop()
		}
		l.offers.Push(o)
		l.hasWork = true
	}
	return err
}

// serveOffers starts to write one chunk for the peer, and drops the offers that have nothing left.
func (l *link) serveOffers() (work int) {
	for l.offers.Len() > 0 {
		if l.writeChunk(l.offers.At(0)) {
			return 1
		}
		l.offers.Pop()
	}
	return 0
}

func (l *link) writeChunk(o *offer) bool {
	word := &l.theirs.gets[o.serial%getSlots].claims
	src, exposed := l.exposed.Get(o.exposure)
	open := func(c claims) bool {
		return c.serial() == o.serial&serialMask && c.free() && !c.busy() && (c.back()-1)*o.chunk < o.length
	}
	if !exposed || o.length > len(src) {
		return false
	}
	dst := l.resolve(o.dst, o.length)
	if dst == nil && (o.dst.file != 0 || !l.canWrite || !l.peerLives()) {
		return false
	}
	c := claims(word.Add(0)) // a load would fetch the line once to read it, and again to write
	for open(c) && !word.CompareAndSwap(uint64(c), uint64(c.takeBack())) {
		c = claims(word.Load())
	}
	if !open(c) {
		return false
	}
	l.writing = chunkWrite{l.chunkOf(src[:o.length], dst, o.dst, (c.back()-1)*o.chunk, o.chunk), word}
	l.offload(&l.writing)
	return true
}
