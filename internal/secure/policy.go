package secure

import (
	"slices"

	"github.com/volley/volley/internal/param"
)

// A Policy says which messages are encrypted. Of two, the greater is the stricter, and wins.
type Policy uint8

// The values of the parameter encrypt.
const (
	Off Policy = iota
	Auto
	On
)

var policyNames = []string{Off: "off", Auto: "auto", On: "on"}

var encryptParam = param.New("encrypt", "auto",
	"auto encrypts TCP between hosts. on adds loopback, and uses no other transport between hosts. off encrypts only secrets. The stricter end wins.",
	param.Choice(policyNames...))

// PolicyOf reads the parameter.
func PolicyOf(params param.Values) Policy {
	return Policy(slices.Index(policyNames, encryptParam.Get(params)))
}

// Encrypts reports whether a TCP link is encrypted. remote says that it may leave the host.
func (p Policy) Encrypts(remote bool) bool { return p >= On || p == Auto && remote }
