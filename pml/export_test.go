package pml

import (
	"testing"

	"github.com/volley/volley/mtl"
)

// Offer replaces this build's matching transports for the length of a test.
func Offer(t *testing.T, offered ...mtl.Component) {
	built := components
	components = offered
	t.Cleanup(func() { components = built })
}
