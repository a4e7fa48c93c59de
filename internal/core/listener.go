package core

// MaxNotice is the length of the longest notice.
const MaxNotice = 16 << 20

// A Fate is what has become of a peer, as far as this process knows.
type Fate uint8

// The fates. Failed and Closed are verdicts, and last until a peer of another job is forgotten, which makes it Present.
//
// Unreachable, Silent and Vanished say that the peer is out of reach just now: first contact has failed, and what waited
// for it was dropped. Nobody remembers those, since the next call tries afresh. Present follows if a link is made later.
const (
	Present     Fate = iota
	Unreachable      // the way to it is barred, and nothing says that it has gone
	Silent           // nothing has answered for failure_timeout
	Vanished         // nothing listens where it did, and no launcher can say whether it has closed
	Blamed           // an operation has reported it as failed, on evidence that is too weak to pass on
	Failed
	Closed
)

// OutOfReach reports whether f is one of the three fates that pass.
func (f Fate) OutOfReach() bool { return f > Present && f < Blamed }

// A Listener takes what a message layer learns besides messages. It is called on the message path,
// so it must neither wait nor call the layer.
type Listener interface {
	// Noticed takes over a notice. An error says that the peer has broken the protocol.
	Noticed(from Name, notice []byte) error
	// Changed gives a peer's new fate.
	Changed(peer Name, fate Fate)
}

// A Contact describes how a process has reached a peer.
type Contact struct {
	Transports []string
	Encrypted  bool
	Devices    []string
	Fallback   string
}
