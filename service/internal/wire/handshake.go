package wire

import (
	"cmp"
	"encoding/binary"
	"io"
	"strings"

	"github.com/volley/volley/internal/secure"
	"github.com/volley/volley/internal/sys"
)

// What follows the TLS handshake. Every message has a fixed size. The first two are the same in every version.
//
//	client             server
//	Hello       ->
//	            <-     Welcome, and then an Offer if that says Accepted
//	Request     ->
//	            <-     Verdict, and then the transport's own set-up if that is Accepted

// Version is the only one so far.
const Version = 1

// Protocols has the name that the two ends give in TLS's ALPN, in every version.
var Protocols = []string{"volley-service"}

// Magic begins a Hello and a Welcome.
var Magic = [8]byte{0x89, 'v', 'o', 'l', 'l', 'e', 'y', 's'}

// A Hello has the versions that a client speaks. Both proofs vouch for Magic.
type Hello struct {
	Magic           [8]byte
	Lowest, Highest uint16
	Proof           secure.Proof
}

// A Welcome has the version that the two will speak, or else the highest that the server does.
type Welcome struct {
	Magic   [8]byte
	Version uint16
	Verdict Verdict
	Proof   secure.Proof // zeros after WrongSecret
}

// A Verdict is the server's.
type Verdict uint8

// The verdicts.
const (
	Accepted Verdict = iota + 1
	WrongSecret
	NoVersion
	Full           // the server has all the clients that it takes
	UnknownSession // so it cannot be resumed
)

// An ID is random.
type ID [16]byte

// An Offer describes a server.
type Offer struct {
	Terms
	Server ID
	Window uint64 // the most bytes of unanswered requests that are not Short; at least its MaxMessage
}

// A Request asks for a new session, or with an Epoch above 0 for a new link of one. Each attempt has a higher Epoch than the last.
type Request struct {
	Terms
	Session ID
	Epoch   uint32
}

// Terms are what one end has and wants.
type Terms struct {
	Transports Transport
	Socket     Socket
	Policy     secure.Policy
	Certified  bool // it has WithTLS
	MaxMessage uint32
	Stack      sys.StackID
}

// A Transport is one, or a set. The lowest is the best.
type Transport uint8

// The transports.
const (
	Shm Transport = 1 << iota
	Verbs
	TCP
)

// Names has the name of each.
var Names = map[Transport]string{Shm: "shm", Verbs: "verbs", TCP: "tcp"}

// String lists the names.
func (set Transport) String() string {
	var names []string
	for t := Shm; t <= TCP; t <<= 1 {
		if set&t != 0 {
			names = append(names, Names[t])
		}
	}
	return cmp.Or(strings.Join(names, ","), "none")
}

// A Socket says where the connection leads, as one end sees it.
type Socket uint8

// The kinds of Socket.
const (
	Path Socket = iota
	OnHost
	OffHost
)

// An Agreement follows from the terms of both ends.
type Agreement struct {
	Transport Transport // 0 if there is none
	Encrypted bool      // if that is TCP
	Mended    bool
	OneClock  bool // the two are on one host, so deadlines are Unix time
}

// Agree gives both ends the same answer.
func Agree(a, b Terms) Agreement {
	socket, usable, policy := max(a.Socket, b.Socket), a.Transports&b.Transports&(Shm|Verbs|TCP), max(a.Policy, b.Policy)
	apart := socket >= OffHost || socket == OnHost && a.Stack != b.Stack
	if apart && (a.Certified || b.Certified) {
		policy = secure.On
	}
	if apart || a.Socket != b.Socket {
		usable &^= Shm
	}
	if apart && policy >= secure.On {
		usable &^= Verbs
	}
	best := usable & -usable
	return Agreement{Transport: best, Encrypted: policy.Encrypts(apart), Mended: apart || best == Verbs, OneClock: best == Shm || !apart && a.Stack == b.Stack}
}

// Write sends messages together.
func Write(w io.Writer, messages ...any) error {
	var b []byte
	for _, m := range messages {
		b, _ = binary.Append(b, le, m) // fails only for a type without a fixed size
	}
	_, err := w.Write(b)
	return err
}

// Read reads exactly one message.
func Read[T Hello | Welcome | Offer | Request | Verdict](r io.Reader) (message T, err error) {
	err = binary.Read(r, le, &message)
	return message, err
}
