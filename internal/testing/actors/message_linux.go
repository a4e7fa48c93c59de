package actors

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/volley/volley/internal/testing/testenv"
)

// Long is more bytes than a new link holds.
const Long = 8 << 20

// A Spec describes a call.
type Spec struct {
	Request, Reply int           // the sizes of their payloads
	Work           time.Duration // that the handler takes
	Held           bool          // the handler waits for Release, or for its context
	Timeout        time.Duration // or 0 for none

	Number int // filled in by Call
}

const headerSize = 5 * 8

// method lets the server learn that short calls are quick.
func (s Spec) method() string {
	switch {
	case s.Held || s.Work > 0:
		return "slow"
	case s.Request+s.Reply > 4<<10:
		return "long"
	}
	return "short"
}

// Payloads returns what the request and the reply carry. Both depend on the call's number.
func (s Spec) Payloads() (request, reply []byte) {
	return testenv.Noise(2*s.Number, s.Request), testenv.Noise(2*s.Number+1, s.Reply)
}

func (s Spec) appendRequest(b []byte) []byte {
	for _, word := range [...]int{s.Number, s.Request, s.Reply, int(s.Work), bit(s.Held)} {
		b = binary.LittleEndian.AppendUint64(b, uint64(word))
	}
	payload, _ := s.Payloads()
	return append(b, payload...)
}

func bit(set bool) int {
	if set {
		return 1
	}
	return 0
}

func parseHeader(b []byte) Spec {
	word := func(i int) int { return int(binary.LittleEndian.Uint64(b[8*i:])) }
	return Spec{Number: word(0), Request: word(1), Reply: word(2), Work: time.Duration(word(3)), Held: word(4) == 1}
}

func (s Spec) checkRequest(request []byte) error {
	if want, _ := s.Payloads(); !bytes.Equal(request[headerSize:], want) {
		return fmt.Errorf("request %d is damaged", s.Number)
	}
	return nil
}

func (s Spec) replySize() int { return 8 + s.Reply }

func (s Spec) appendReply(b []byte) []byte {
	_, payload := s.Payloads()
	return append(binary.LittleEndian.AppendUint64(b, uint64(s.Number)), payload...)
}

func (s Spec) checkReply(reply []byte) error {
	if _, want := s.Payloads(); len(reply) != s.replySize() || binary.LittleEndian.Uint64(reply) != uint64(s.Number) || !bytes.Equal(reply[8:], want) {
		return fmt.Errorf("reply %d is damaged, or another call's", s.Number)
	}
	return nil
}
