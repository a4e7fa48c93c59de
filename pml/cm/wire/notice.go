package wire

import (
	"errors"
)

// Notices and hellos travel on the links. A notice ends with the count of Markers that must arrive before it.
//
//	Notice  | notice... | markers |
//	        0        4      8        12        16
//	Hello   | number | bits | budget | message | address...

// TrailerSize is what a notice grows by.
const TrailerSize = 8

// HelloSize is the size of a Hello without its address.
const HelloSize = 16

// Seal appends the count to a notice, and leaves the memory behind it alone.
func Seal(notice []byte, markers uint64) []byte {
	return le.AppendUint64(notice[:len(notice):len(notice)], markers)
}

// Unseal undoes Seal.
func Unseal(sealed []byte) (notice []byte, markers uint64, err error) {
	end := len(sealed) - TrailerSize
	if end < 0 {
		return nil, 0, errors.New("a notice shorter than its trailer")
	}
	return sealed[:end], le.Uint64(sealed[end:]), nil
}

// A Hello is what a process needs in order to send to the one that says it.
type Hello struct {
	Number  int // to send under
	Bits    int // that the transport matches
	Budget  int // of credit
	Message int // the longest that the transport takes
	Address []byte
}

// Encode returns the datagram.
func (h Hello) Encode() (b []byte) {
	for _, field := range [...]int{h.Number, h.Bits, h.Budget, h.Message} {
		b = le.AppendUint32(b, uint32(field))
	}
	return append(b, h.Address...)
}

// ParseHello undoes Encode.
func ParseHello(b []byte) (Hello, error) {
	if len(b) < HelloSize {
		return Hello{}, errors.New("a hello that is too short")
	}
	field := func(i int) int { return int(le.Uint32(b[4*i:])) }
	return Hello{field(0), field(1), field(2), field(3), b[HelloSize:]}, nil
}
