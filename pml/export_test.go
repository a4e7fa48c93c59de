package pml

import (
	"testing"

	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/mtl"
)

// Offer replaces this build's matching transports for the length of a test.
func Offer(t *testing.T, offered ...mtl.Component) {
	built := components
	components = offered
	t.Cleanup(func() { components = built })
}

// GiveVerbs has the choice of a layer believe that verbs can use these ports, for the length of a test.
func GiveVerbs(t *testing.T, ports ...string) {
	probe := verbsPorts
	verbsPorts = func(param.Values) []string { return ports }
	t.Cleanup(func() { verbsPorts = probe })
}
