// Package rxe is for tests that need an RDMA device. The script test/rxe/vm gives them two
// soft-RoCE devices in a virtual machine, and test/rxe/test runs them all.
package rxe

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testenv"
)

// Ports returns the active ports as verbs_devices names them, in order.
func Ports() (ports []string) {
	paths, _ := filepath.Glob("/sys/class/infiniband/*/ports/*/state") // the pattern is sound
	for _, path := range paths {
		if state, _ := os.ReadFile(path); strings.Contains(string(state), "ACTIVE") {
			parts := strings.Split(path, "/")
			ports = append(ports, parts[4]+":"+parts[6])
		}
	}
	return ports
}

// Need returns the active ports, of which there must be one.
func Need(t testing.TB) []string {
	t.Helper()
	ports := Ports()
	if ports == nil {
		testenv.Missing(t, "this test needs an active RDMA port; run it under test/rxe/vm")
	}
	return ports
}

// InVM reports whether the network is the virtual machine's own, which a test may break.
func InVM() bool { return os.Getenv("RXE_VM") != "" }

// NeedVM is for a test that changes the network, or depends on how it is wired.
func NeedVM(t testing.TB) {
	t.Helper()
	if !InVM() {
		testenv.Missing(t, "this test runs only under test/rxe/vm")
	}
}

// Rewire changes the virtual machine's network with a script, until the test ends.
func Rewire(t testing.TB, change, undo string) {
	NeedVM(t)
	run := func(script string) { harness.Start(t, []string{"sh", "-ec", script}).Wait().OK(t) }
	run(change)
	t.Cleanup(func() {
		run(undo)
		AwaitPorts(t, 2)
	})
}

// AwaitPorts returns once so many are active.
func AwaitPorts(t testing.TB, count int) {
	require.Eventually(t, func() bool { return len(Ports()) == count }, testenv.Patience, 10*time.Millisecond)
}

// Counter reads a counter of a soft-RoCE port.
func Counter(t testing.TB, port, name string) int {
	t.Helper()
	dir := "/sys/class/infiniband/" + strings.Replace(port, ":", "/ports/", 1) + "/hw_counters/"
	text, err := os.ReadFile(dir + name)
	require.NoError(t, err)
	count, err := strconv.Atoi(strings.TrimSpace(string(text)))
	require.NoError(t, err)
	return count
}

// Packets returns how many packets some ports have sent, or all if none is named. It is for the
// virtual machine: an adapter does not count what it loops back.
func Packets(t testing.TB, ports ...string) (sent int) {
	t.Helper()
	if ports == nil {
		ports = Ports()
	}
	for _, port := range ports {
		sent += Counter(t, port, "sent_pkts")
	}
	return sent
}

// ExpectTraffic fails a test in the virtual machine that ends without the devices having sent so
// many packets.
func ExpectTraffic(t testing.TB, packets int) {
	if InVM() {
		before := Packets(t)
		t.Cleanup(func() { require.GreaterOrEqual(t, Packets(t)-before, packets, "packets that the RDMA devices sent") })
	}
}
