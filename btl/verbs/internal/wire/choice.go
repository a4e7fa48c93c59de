package wire

import (
	"slices"

	"github.com/volley/volley/btl/verbs/internal/plan"
)

// A Choice is the path that the server of a foreign link wants tried. Only the server ranks paths, so how it does that is no part
// of the protocol. Each number is a place in a list of the two greetings.
//
//	server's port (1) | its GID (1) | client's port (1) | its GID (1)
type Choice struct{ Server, Client plan.End }

const choiceSize = 4

// Encode returns the body.
func (c Choice) Encode(server, client []plan.Port) []byte {
	return appendEnd(appendEnd(nil, c.Server, server), c.Client, client)
}

func appendEnd(b []byte, e plan.End, ports []plan.Port) []byte {
	return append(b, byte(e.Port), byte(slices.Index(ports[e.Port].GIDs, e.GID)))
}

// ParseChoice undoes Encode.
func ParseChoice(b []byte, server, client []plan.Port) (c Choice, err error) {
	if len(b) != choiceSize {
		return c, ErrCorrupt
	}
	c.Server, err = findEnd(int(b[0]), int(b[1]), server)
	if err == nil {
		c.Client, err = findEnd(int(b[2]), int(b[3]), client)
	}
	return c, err
}

func findEnd(port, gid int, ports []plan.Port) (plan.End, error) {
	if port >= len(ports) || gid >= len(ports[port].GIDs) {
		return plan.End{}, ErrCorrupt
	}
	return plan.End{Port: port, GID: ports[port].GIDs[gid]}, nil
}
