// Package btltest checks that a transport keeps the contract of package btl.
//
// The suite plays the library for several processes inside the test's own. It polls a process that
// has armed only once the transport wakes it, so a lost wake-up anywhere fails a check. It looks
// for leaked goroutines and descriptors, so no other test may run in parallel with it.
package btltest

import (
	"testing"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/internal/conformance"
)

// Run checks a transport that connects processes. Each call of newTransport returns one that is not
// open yet. All of them must be able to reach each other.
func Run(t *testing.T, newTransport func() btl.Transport) { conformance.Run(t, newTransport) }
