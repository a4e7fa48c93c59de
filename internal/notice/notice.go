// Package notice carries the few control messages that volley's own protocols exchange beside a program's
// messages. A notice is never matched, needs no credit, and is handled even while the program makes
// no call.
package notice

import (
	"encoding/binary"
	"errors"
)

// A Notice passes between the members of a [Channel]. Its layout is little-endian:
//
//	0         8        16     17            18
//	| context | number | kind | wantsAnswer | body...
type Notice struct {
	Kind   uint8
	Number uint64
	Body   []byte
	// WantsAnswer has a process that no longer has the channel say so.
	WantsAnswer bool
}

// The kinds of Notice. Each channel defines its own, from FirstKind on.
const (
	NoSuchChannel = 1 + iota // the answer to WantsAnswer, with the same Number
	FirstKind
)

const headerSize = 18

func (n Notice) encode(context uint64) []byte {
	b := make([]byte, headerSize, headerSize+len(n.Body))
	binary.LittleEndian.PutUint64(b, context)
	binary.LittleEndian.PutUint64(b[8:], n.Number)
	b[16] = n.Kind
	if n.WantsAnswer {
		b[17] = 1
	}
	return append(b, n.Body...)
}

var errDamaged = errors.New("a damaged notice")

func parse(b []byte) (context uint64, n Notice, err error) {
	if len(b) < headerSize || b[17] > 1 {
		return 0, Notice{}, errDamaged
	}
	n = Notice{Kind: b[16], Number: binary.LittleEndian.Uint64(b[8:]), Body: b[headerSize:], WantsAnswer: b[17] == 1}
	return binary.LittleEndian.Uint64(b), n, nil
}
