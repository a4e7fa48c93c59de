// Package conformance is the suite behind package btltest, with an entry for the loopback transport too.
package conformance

import (
	"testing"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/testing/testenv"
)

// Run is btltest.Run.
func Run(t *testing.T, newTransport func() btl.Transport) {
	runAll(t, newTransport, false, linkChecks)
	runAll(t, newTransport, false, peerChecks)
}

// RunLoopback checks a transport whose only peer is its own process, and whose one link delivers to
// its own sink.
func RunLoopback(t *testing.T, newTransport func() btl.Transport) {
	runAll(t, newTransport, true, linkChecks)
}

type check struct {
	name string
	run  func(*rig)
}

// linkChecks hold even if both ends of a link are the same.
var linkChecks = []check{
	{"Open", checkOpen},
	{"Sizes", checkSizes},
	{"BackPressure", checkBackPressure},
	{"WakeUp", checkWakeUp},
	{"Allocations", checkAllocations},
	{"ShutdownUnused", checkShutdownUnused},
	{"Abort", checkAbort},
	{"SinkError", checkSinkError},
	{"Batcher", checkBatcher},
	{"Streamer", checkStreamer},
	{"StreamAbort", checkStreamAbort},
	{"PlaceError", checkPlaceError},
	{"Getter", checkGetter},
}

// peerChecks need two processes or more.
var peerChecks = []check{
	{"Concurrent", checkConcurrent},
	{"ManyPeers", checkManyPeers},
	{"SimultaneousConnect", checkSimultaneousConnect},
	{"ConnectAgain", checkConnectAgain},
	{"Forgetter", checkForgetter},
	{"Resumable", checkResumable},
	{"ForgottenLink", checkForgottenLink},
	{"ConnectCancelled", checkConnectCancelled},
	{"ConnectToClosed", checkConnectToClosed},
	{"WrongSecret", checkWrongSecret},
	{"JunkRecords", checkJunkRecords},
	{"AttachRefused", checkAttachRefused},
	{"ShutdownLoaded", checkShutdownLoaded},
	{"ShutdownBoth", checkShutdownBoth},
	{"AbortDuringShutdown", checkAbortDuringShutdown},
	{"GetOverlapsEnd", checkGetOverlapsEnd},
	{"JobOverlapsEnd", checkJobOverlapsEnd},
}

func runAll(t *testing.T, newTransport func() btl.Transport, loopback bool, checks []check) {
	for _, c := range checks {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t, newTransport, loopback, testenv.Patience)
			c.run(r)
			r.finish()
		})
	}
}
