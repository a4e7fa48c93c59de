package wire

import (
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// An envelope is a byte of flags, and then the part that each flag announces, in the order of their values.
const (
	hasMetadata = 1 << iota
	hasSubtype
	hasTimeout
	hasCompressor
)

const (
	hasHeader = 1 << iota
	hasTrailer
	hasStatus
)

// maxName limits a content-subtype, and the name of a compressor.
const maxName = 255

// These are more than any envelope has. A pair's overhead covers its lengths.
const (
	MaxRequest  = MaxMetadata + 1<<10
	MaxResponse = 2*MaxMetadata + MaxStatus + 1<<10
)

// A Request is the envelope that starts an RPC. A zero field is absent.
type Request struct {
	Metadata metadata.MD
	Subtype  string // names the codec

	// Only a stream has these.
	Timeout    time.Duration
	Compressor string
}

// Append fails on what the parsers would refuse.
func (r *Request) Append(b []byte) (_ []byte, err error) {
	if len(r.Subtype) > maxName || len(r.Compressor) > maxName {
		return nil, fmt.Errorf("the name of a codec or compressor has more than %d bytes", maxName)
	}
	flags := len(b)
	b = append(b, 0)
	if len(r.Metadata) > 0 {
		b[flags] |= hasMetadata
		if b, err = appendMetadata(b, r.Metadata); err != nil {
			return nil, err
		}
	}
	if r.Subtype != "" {
		b[flags] |= hasSubtype
		b = appendField(b, r.Subtype)
	}
	if r.Timeout > 0 {
		b[flags] |= hasTimeout
		b = binary.AppendUvarint(b, uint64(r.Timeout))
	}
	if r.Compressor != "" {
		b[flags] |= hasCompressor
		b = appendField(b, r.Compressor)
	}
	return b, nil
}

// ParseCall fills in r, which is zero, from the request of a unary call. It returns the message that follows the envelope.
func (r *Request) ParseCall(b []byte) (message []byte, err error) {
	return r.parse(b, hasMetadata|hasSubtype)
}

// ParseOpen fills in r, which is zero, from the body of an Open frame.
func (r *Request) ParseOpen(b []byte) error {
	return whole(r.parse(b, hasMetadata|hasSubtype|hasTimeout|hasCompressor))
}

func (r *Request) parse(b []byte, known byte) (rest []byte, err error) {
	p := parser{rest: b}
	flags := p.flags(known)
	if flags&hasMetadata != 0 {
		r.Metadata = p.metadata()
	}
	if flags&hasSubtype != 0 {
		r.Subtype = string(p.field(maxName))
	}
	if flags&hasTimeout != 0 {
		r.Timeout = max(time.Duration(p.number(math.MaxInt64)), 1)
	}
	if flags&hasCompressor != 0 {
		r.Compressor = string(p.field(maxName))
	}
	return p.rest, p.err
}

// A Response is the envelope of what a server sends. A nil field is absent, and an absent status is OK.
type Response struct {
	Header, Trailer metadata.MD
	Status          *status.Status
}

// Append fails on what the parsers would refuse.
func (r *Response) Append(b []byte) (_ []byte, err error) {
	flags := len(b)
	b = append(b, 0)
	if r.Header != nil {
		b[flags] |= hasHeader
		if b, err = appendMetadata(b, r.Header); err != nil {
			return nil, err
		}
	}
	if r.Trailer != nil {
		b[flags] |= hasTrailer
		if b, err = appendMetadata(b, r.Trailer); err != nil {
			return nil, err
		}
	}
	if r.Status != nil {
		b[flags] |= hasStatus
		return appendStatus(b, r.Status)
	}
	return b, nil
}

// ParseReply fills in r, which is zero, from the reply to a unary call. That has a message unless it has a status.
func (r *Response) ParseReply(b []byte) (message []byte, err error) {
	return r.parse(b, hasHeader|hasTrailer|hasStatus)
}

// ParseHeader fills in r, which is zero, from the body of a Header frame.
func (r *Response) ParseHeader(b []byte) error { return whole(r.parse(b, hasHeader)) }

// ParseEnd fills in r, which is zero, from the body of an End frame.
func (r *Response) ParseEnd(b []byte) error { return whole(r.parse(b, hasTrailer|hasStatus)) }

func (r *Response) parse(b []byte, known byte) (rest []byte, err error) {
	p := parser{rest: b}
	flags := p.flags(known)
	if flags&hasHeader != 0 {
		r.Header = p.metadata()
	}
	if flags&hasTrailer != 0 {
		r.Trailer = p.metadata()
	}
	if flags&hasStatus != 0 {
		r.Status = p.status()
	}
	return p.rest, p.err
}

// whole refuses bytes after an envelope.
func whole(rest []byte, err error) error {
	if len(rest) > 0 {
		return ErrMalformed
	}
	return err
}
