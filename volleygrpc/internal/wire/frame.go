package wire

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"slices"
)

// A Kind is the first byte of a frame. The length of the body follows in four bytes, little-endian, and then the body.
//
// A client sends Open and its messages, and closes its half. A server sends Header, its messages and End, or only End.
type Kind uint8

// The body of Open is a Request, and that of Header and End a Response.
const (
	Open Kind = 1 + iota
	Header
	Message
	End
)

// PrefixSize is how many bytes of a frame precede its body.
const PrefixSize = 5

// BeginFrame appends a prefix. The caller appends the body, and then calls EndFrame.
func BeginFrame(b []byte, kind Kind) []byte { return append(b, byte(kind), 0, 0, 0, 0) }

// EndFrame fills in the length of a frame.
func EndFrame(frame []byte) { binary.LittleEndian.PutUint32(frame[1:], uint32(len(frame)-PrefixSize)) }

// readAhead is the size of a Reader's own buffer.
const readAhead = 4 << 10

// A Reader takes the frames of a stream. A stream that ends within a frame is ErrMalformed.
type Reader struct{ in *bufio.Reader }

// NewReader may read ahead of the frames that it has returned.
func NewReader(from io.Reader) Reader { return Reader{bufio.NewReaderSize(from, readAhead)} }

// Next reads a prefix, or returns io.EOF. It refuses an envelope that is too long. The caller checks a message's length.
func (r Reader) Next() (Kind, int, error) {
	prefix, err := r.take(PrefixSize)
	if err != nil && len(prefix) > 0 {
		err = withinFrame(err)
	}
	if err != nil {
		return 0, 0, err
	}
	kind, length := Kind(prefix[0]), binary.LittleEndian.Uint32(prefix[1:])
	switch {
	case kind == Open && length <= MaxRequest:
	case (kind == Header || kind == End) && length <= MaxResponse:
	case kind == Message && length <= math.MaxInt32:
	default:
		return 0, 0, ErrMalformed
	}
	return kind, int(length), nil
}

// Body reads what Next has announced. It is valid until r or scratch is used again. A long one goes in scratch, which grows
// only as bytes arrive.
func (r Reader) Body(length int, scratch *[]byte) ([]byte, error) {
	if length <= readAhead {
		body, err := r.take(length)
		return body, withinFrame(err)
	}
	body := (*scratch)[:0]
	for len(body) < length {
		if len(body) == cap(body) {
			body = slices.Grow(body, min(length-len(body), max(len(body), readAhead)))
		}
		n, err := r.in.Read(body[len(body):min(length, cap(body))])
		body = body[:len(body)+n]
		*scratch = body
		if err != nil && len(body) < length {
			return nil, withinFrame(err)
		}
	}
	return body, nil
}

// take returns n bytes of the Reader's own buffer.
func (r Reader) take(n int) ([]byte, error) {
	b, err := r.in.Peek(n)
	if err == nil {
		_, err = r.in.Discard(n)
	}
	return b, err
}

func withinFrame(err error) error {
	if errors.Is(err, io.EOF) {
		return ErrMalformed
	}
	return err
}
