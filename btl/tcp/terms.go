package tcp

import (
	"encoding/binary"
	"fmt"
	"io"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/oob/inet"
	"github.com/volley/volley/internal/secure"
)

// Between oob's handshake and the first frame, and still under TLS:
//
//	dialer                  acceptor
//	                 <-     terms
//	terms            ->
//	                 <-     "ready" once it has attached, or "refused" to one that resumes
//
// The terms are little-endian:
//
//	| policy (1) | remote (1) | resumes (1) | hurries (1) | length (2) | the sender's record
type terms struct {
	termsHead
	record inet.Record // where to dial the sender again
}

type termsHead struct {
	Policy  secure.Policy
	Remote  bool // as the sender sees it, the connection leaves its host
	Resumes bool // the sender has had a link on this rail
	Hurries bool // the sender can acknowledge a burst at once
	Length  uint16
}

const ready, refused byte = 'A', 'R'

func writeTerms(w io.Writer, head termsHead, record []byte) error {
	head.Length = uint16(len(record))
	message, _ := binary.Append(nil, binary.LittleEndian, head) // its size is fixed
	_, err := w.Write(append(message, record...))
	return err
}

func readTerms(r io.Reader) (t terms, err error) {
	if err := binary.Read(r, binary.LittleEndian, &t.termsHead); err != nil {
		return t, err
	}
	if t.Policy > secure.On || t.Length > btl.MaxRecord {
		return t, fmt.Errorf("%w: terms %+v", errCorrupt, t.termsHead)
	}
	record := make([]byte, t.Length)
	if _, err := io.ReadFull(r, record); err != nil {
		return t, err
	}
	t.record, err = inet.ParseRecord(record)
	return t, err
}
