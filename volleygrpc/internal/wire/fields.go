// Package wire has the bytes that volleygrpc sends: envelopes, and the frames of a stream. They are frozen as part of version 1
// of the service protocol. No parser trusts its input, and nothing that one returns points into it, except a message.
package wire

import (
	"encoding/binary"
	"errors"
)

// ErrMalformed is for bytes that no volleygrpc would send.
var ErrMalformed = errors.New("the peer has sent a malformed envelope or frame")

func appendField[T string | []byte](b []byte, field T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(field))), field...)
}

// A parser consumes its input. After a failure it returns zero values, so one check at the end is enough.
type parser struct {
	rest []byte
	err  error
}

func (p *parser) fail() { p.rest, p.err = nil, ErrMalformed }

// flags fails on any but the known ones.
func (p *parser) flags(known byte) byte {
	if len(p.rest) == 0 || p.rest[0]&^known != 0 {
		p.fail()
		return 0
	}
	flags := p.rest[0]
	p.rest = p.rest[1:]
	return flags
}

func (p *parser) number(most uint64) uint64 {
	value, size := binary.Uvarint(p.rest)
	if size <= 0 || value > most {
		p.fail()
		return 0
	}
	p.rest = p.rest[size:]
	return value
}

func (p *parser) field(longest int) []byte {
	length := int(p.number(uint64(longest)))
	if length > len(p.rest) {
		p.fail()
		return nil
	}
	field := p.rest[:length]
	p.rest = p.rest[length:]
	return field
}
