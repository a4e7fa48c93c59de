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

// A Step is a message on the side channel while a link is set up. The dialer and then the acceptor
// take each step. Either may refuse instead.
//
//	step (1) | length (2) | body
type Step uint8

// The steps, in order.
const (
	Ports     Step = 'P'
	Endpoints Step = 'E'
	Ready     Step = 'R' // no body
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

// portHead starts each port in the body of Ports. Its name and its GIDs follow.
type portHead struct {
	NameSize, GIDs, NeedsGRH uint8
	LID, PKey, MTU           uint16
	Bandwidth                uint32
}

// EncodePorts returns the body of Ports.
func EncodePorts(ports []plan.Port) (b []byte) {
	for _, p := range ports {
		head := portHead{uint8(len(p.Name)), uint8(len(p.GIDs)), 0, p.LID, p.PKey, uint16(p.MTU), uint32(p.Bandwidth)}
		if p.NeedsGRH {
			head.NeedsGRH = 1
		}
		b, _ = binary.Append(b, le, head) // fails only for a type without a fixed size
		b, _ = binary.Append(append(b, p.Name...), le, p.GIDs)
	}
	return b
}

// ParsePorts undoes EncodePorts.
func ParsePorts(b []byte) (ports []plan.Port, err error) {
	for r := bytes.NewBuffer(b); r.Len() > 0; {
		var head portHead
		if binary.Read(r, le, &head) != nil || len(ports) == inet.MaxRails || head.GIDs > plan.MaxGIDs || head.NeedsGRH > 1 {
			return nil, ErrCorrupt
		}
		p := plan.Port{
			Name: string(r.Next(int(head.NameSize))), GIDs: make([]plan.GID, head.GIDs), LID: head.LID, PKey: head.PKey,
			NeedsGRH: head.NeedsGRH == 1, MTU: int(head.MTU), Bandwidth: int(head.Bandwidth),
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
}

// Encode returns the body.
func (e Endpoint) Encode() []byte {
	b, _ := binary.Append(nil, le, e) // fails only for a type without a fixed size
	return b
}

// ParseEndpoint undoes Encode.
func ParseEndpoint(b []byte) (e Endpoint, err error) {
	if n, err := binary.Decode(b, le, &e); err != nil || n != len(b) || (e.QP|e.PSN)>>24 != 0 || e.Window < 1 || e.Window > plan.MaxWindow {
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
