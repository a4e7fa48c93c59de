package oob

import (
	"context"

	"github.com/volley/volley/btl"
)

// A Joiner is a transport that can make a link to a foreign process: a service's client or server, which is no rank and is
// not trusted. All that passes between the two is part of the service protocol, and so must never change within a version.
//
// Such a link carries only frames, and is not Resumable by itself. Whatever the peer does, the link costs a bounded amount of
// memory and of time in each Poll, and none while it is quiet. The peer can reach nothing that another link uses.
type Joiner interface {
	// JoinForeign is called without the lock, at both ends. The server attaches first, and then tells the client to. After an
	// error no link is attached here, and no goodbye has been said.
	JoinForeign(ctx context.Context, f Foreign) error
}

// Foreign is one end of a connection to a foreign process.
type Foreign struct {
	// Conn has TLS, even on a Unix socket. The caller has its reads and writes fail when the context ends, and closes it afterwards.
	Conn *Conn
	// Client says which end this is.
	Client bool
	// Encrypt says that a link which sends its frames over Conn goes on with TLS.
	Encrypt bool
	// Attach takes the place of btl.Host's, and is also called inside Do.
	Attach func(btl.Link) (btl.Sink, error)
}

// A Counter is a foreign link that can tell how far its peer had read.
type Counter interface {
	// Delivered is called in Ended. If known, the peer's sink has had no more than the first so many frames, and never will.
	Delivered() (frames uint64, known bool)
}
