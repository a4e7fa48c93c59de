package inet

import (
	"context"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/oob"
)

// A StandIn is a transport that can make a link of another transport's connection, while that one's own network is down.
type StandIn interface {
	btl.Transport

	// IsOpen may be called by any goroutine.
	IsOpen() bool

	// Join goes on with the other transport's oob.Config.Join, at the same point at both ends. Under the lock it calls adopt, which
	// wraps the link as a btl.StandIn and passes that to attach.
	Join(ctx context.Context, conn *oob.Conn, id oob.ConnID, dialed bool, adopt Adopter) error
}

// An Adopter is described at [StandIn].
type Adopter func(link StandInLink, attach func(btl.Link) error) error

// A StandInLink is what a StandIn makes.
type StandInLink interface {
	btl.Link
	btl.Streamer
	btl.Staller
	btl.Encrypter

	// Works reports that it has neither broken nor begun to end.
	Works() bool
}
