package wire

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"unicode/utf8"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/anypb"
)

const (
	// MaxStatus limits the encoding of a status, with its message and details.
	MaxStatus = 1 << 20
	// maxDetails bounds the memory that empty details take once they are parsed.
	maxDetails = 4096
)

// appendStatus writes the code, the message, the number of details, and the type URL and value of each.
func appendStatus(b []byte, st *status.Status) ([]byte, error) {
	start, message, details := len(b), st.Message(), st.Proto().GetDetails()
	if !utf8.ValidString(message) {
		message = string([]rune(message)) // each invalid byte becomes U+FFFD, as in grpc-go
	}
	b = appendField(binary.AppendUvarint(b, uint64(st.Code())), message)
	b = binary.AppendUvarint(b, uint64(len(details)))
	for _, detail := range details {
		b = appendField(appendField(b, detail.GetTypeUrl()), detail.GetValue())
	}
	if len(b)-start > MaxStatus || len(details) > maxDetails {
		return nil, fmt.Errorf("a status of code %v has more than %d bytes or %d details", st.Code(), MaxStatus, maxDetails)
	}
	return b, nil
}

// status is the last of an envelope, and no message follows it.
func (p *parser) status() *status.Status {
	if len(p.rest) > MaxStatus {
		p.fail()
	}
	code, message := codes.Code(p.number(math.MaxUint32)), p.field(MaxStatus)
	st, count := status.New(code, string(message)), p.number(maxDetails)
	if count > 0 {
		withDetails := st.Proto()
		for ; count > 0 && p.err == nil; count-- {
			detail := &anypb.Any{TypeUrl: string(p.field(MaxStatus)), Value: bytes.Clone(p.field(MaxStatus))}
			withDetails.Details = append(withDetails.Details, detail)
		}
		st = status.FromProto(withDetails)
	}
	if len(p.rest) > 0 || !utf8.Valid(message) {
		p.fail()
	}
	return st
}
