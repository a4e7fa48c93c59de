package wire

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/internal/oob/inet"
)

// A Step is a message on the side channel while a link is set up. Both ends take each step at once, and either may refuse instead.
//
//	step (1) | length (2) | body
type Step uint8

// The steps, in order. After a refusal, or a probe that found packets too long, both go back to Endpoints for the next try.
const (
	Greeting  Step = 'G' // a Hello, or on a foreign link only its ports
	Choosing  Step = 'T' // only on a foreign link, before each path: a Choice from the server, and no body from the client
	Endpoints Step = 'E' // an Endpoint
	Connected Step = 'C' // no body: the queue pair answers now
	Probed    Step = 'P' // no body if packets of the full MTU got through, and else why not
	Ready     Step = 'R' // from the dialer, and then from the acceptor; the latter has a body if it has given the rail up for good
	Refuse    Step = 'X' // the reason, as text
)

const (
	stepHeadSize = 3
	maxBody      = 16 << 10
)

// A Refusal is the peer's reason for not making a link.
type Refusal string

func (r Refusal) Error() string { return "the peer says: " + string(r) }

// Encode returns the message.
func (s Step) Encode(body []byte) []byte {
	body = body[:min(len(body), maxBody)]
	return append(le.AppendUint16([]byte{byte(s)}, uint16(len(body))), body...)
}

// Read returns the body of the next message, which must be s, and reads nothing beyond it.
func (s Step) Read(r io.Reader) ([]byte, error) {
	var head [stepHeadSize]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return nil, fmt.Errorf("the peer did not take the link: %w", err)
	}
	got, size := Step(head[0]), le.Uint16(head[1:])
	if got != s && got != Refuse || size > maxBody {
		return nil, ErrCorrupt
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(r, body); err != nil {
		return nil, fmt.Errorf("the peer did not take the link: %w", err)
	}
	if got == Refuse {
		return nil, Refusal(printable(string(body)))
	}
	return body, nil
}

// A Standing says what an end has on the rail now.
type Standing uint8

// The standings.
const (
	Broken    Standing = iota // nothing that is known to work
	OnStandIn                 // a link of another transport
	OnPort                    // a queue pair
)

// NoPort is the Home of a rail that has had no queue pair.
const NoPort = 0xff

// A Hello is the body of Greeting.
//
//	Terms | record's length (2) | record | for each port: ( portHead | name | GIDs )
type Hello struct {
	Terms
	Record []byte // where to dial the sender again
	Ports  []plan.Port
}

// Terms describe one end of a rail.
type Terms struct {
	Resumes    bool  // the rail has had a link at this end
	Home       uint8 // the port of its first queue pair
	Standing   Standing
	Unanswered bool // its last link was on that port, and ended because the peer's adapter did not answer
	Stalled    bool // its last link still waits for the peer's host, and will soon give that up
	StandIn    bool // it may go on over another transport
}

type helloHead struct {
	Terms
	RecordSize uint16
}

type portHead struct {
	NameSize, GIDs    uint8
	NeedsGRH, Suspect bool
	LID, PKey, MTU    uint16
	Bandwidth         uint32
}

// Encode returns the body.
func (h *Hello) Encode() []byte {
	b, _ := binary.Append(nil, le, helloHead{h.Terms, uint16(len(h.Record))}) // fails only for a type without a fixed size
	return AppendPorts(append(b, h.Record...), h.Ports)
}

// AppendPorts adds a list of ports to b.
func AppendPorts(b []byte, ports []plan.Port) []byte {
	for _, p := range ports {
		b, _ = binary.Append(b, le, portHead{uint8(len(p.Name)), uint8(len(p.GIDs)), p.NeedsGRH, p.Suspect, p.LID, p.PKey, uint16(p.MTU), uint32(p.Bandwidth)})
		b, _ = binary.Append(append(b, p.Name...), le, p.GIDs)
	}
	return b
}

// ParseHello undoes Encode.
func ParseHello(b []byte) (h Hello, err error) {
	var head helloHead
	r := bytes.NewBuffer(b)
	if binary.Read(r, le, &head) != nil || head.Standing > OnPort || int(head.RecordSize) > r.Len() {
		return h, ErrCorrupt
	}
	h = Hello{Terms: head.Terms, Record: r.Next(int(head.RecordSize))}
	h.Ports, err = ParsePorts(r.Bytes())
	return h, err
}

// ParsePorts undoes AppendPorts.
func ParsePorts(b []byte) (ports []plan.Port, err error) {
	r := bytes.NewBuffer(b)
	for r.Len() > 0 {
		var head portHead
		if binary.Read(r, le, &head) != nil || len(ports) == inet.MaxRails || head.GIDs > plan.MaxGIDs {
			return nil, ErrCorrupt
		}
		p := plan.Port{
			Name: string(r.Next(int(head.NameSize))), GIDs: make([]plan.GID, head.GIDs), LID: head.LID, PKey: head.PKey,
			NeedsGRH: head.NeedsGRH, Suspect: head.Suspect, MTU: int(head.MTU), Bandwidth: int(head.Bandwidth),
		}
		if len(p.Name) != int(head.NameSize) || printable(p.Name) != p.Name || binary.Read(r, le, p.GIDs) != nil {
			return nil, ErrCorrupt
		}
		for _, g := range p.GIDs {
			if g.Protocol > plan.InfiniBand || !plan.ValidMTU(p.MTU) {
				return nil, ErrCorrupt
			}
		}
		ports = append(ports, p)
	}
	return ports, nil
}

// An Endpoint is the body of Endpoints: one end of a link.
type Endpoint struct {
	QP, PSN uint32 // 24 bits each
	Window  uint16 // the credit that it grants
	Reads   uint8  // how many reads and atomics it answers at once

	// A packet's worth of memory that the peer may read, to try the path.
	ProbeAddress uint64
	ProbeKey     uint32
}

// Encode returns the body.
func (e Endpoint) Encode() []byte {
	b, _ := binary.Append(nil, le, e) // fails only for a type without a fixed size
	return b
}

// ParseEndpoint undoes Encode.
func ParseEndpoint(b []byte) (e Endpoint, err error) {
	if n, err := binary.Decode(b, le, &e); err != nil || n != len(b) || (e.QP|e.PSN)>>24 != 0 || e.Reads < 1 || e.Window < 1 || e.Window > plan.MaxWindow {
		return Endpoint{}, ErrCorrupt
	}
	return e, nil
}

// printable makes a peer's text fit for an error.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text)
}
