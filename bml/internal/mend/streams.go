package mend

import "github.com/volley/volley/btl"

// mostStreams is enough to keep a carrier busy while acknowledgements are on their way. It divides 256.
const mostStreams = 64

// A stream stays borrowed until the peer has acknowledged it, and no carrier has it any more.
type stream struct {
	link            *Link
	header, payload []byte
	done            btl.Completion
	lent            bool
	storage         [btl.MaxHeader]byte
}

// Complete implements btl.Completion for the carrier. After an error the stream is sent again.
func (s *stream) Complete(error) {
	s.lent = false
	s.link.schedule()
}

// A streamLog is to streams what a log is to frames.
type streamLog struct {
	ring                        *[mostStreams]stream // made on first use
	completed, acked, sent, end uint8
}

func (g *streamLog) at(position uint8) *stream { return &g.ring[position%mostStreams] }

// prepare fills in the stream at end, or returns nil if there is no room. The caller may then advance end.
func (g *streamLog) prepare(l *Link, header, payload []byte, done btl.Completion) *stream {
	if g.end-g.completed == mostStreams {
		return nil
	}
	if g.ring == nil {
		g.ring = new([mostStreams]stream)
	}
	s := g.at(g.end)
	s.link, s.header, s.payload, s.done = l, append(s.storage[:0], header...), payload, done
	return s
}

func (g *streamLog) holds(position uint8) bool { return position-g.acked <= g.sent-g.acked }

// complete gives back the streams before a position, as far as the carrier has, and returns how many.
func (g *streamLog) complete(position uint8, err error) (n int) {
	for ; g.completed != position && !g.at(g.completed).lent; n++ {
		s := g.at(g.completed)
		done := s.done
		s.payload, s.done = nil, nil
		g.completed++
		done.Complete(err)
	}
	return n
}
