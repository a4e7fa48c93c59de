package testbed

import (
	"flag"
	"net"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/testenv"
)

// Size picks a count, a length or a table for `make test`, or the one for `make test-long`.
func Size[T any](quick, long T) T {
	if testenv.Long() {
		return long
	}
	return quick
}

// Parallel sets the default of -parallel, if TestMain calls it. Tests that wait for the timeouts of real
// processes can run more at once than there are CPUs.
func Parallel(n int) {
	_ = flag.Set("test.parallel", strconv.Itoa(n)) // the flag exists, and takes any number
}

// ReserveAddress returns a loopback address that refuses connections until a program listens there. The
// kernel gives its port to no other socket before the test ends, because an idle connection still uses it.
func ReserveAddress(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	dialed, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { dialed.Close() })
	accepted, err := listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { accepted.Close() })
	return listener.Addr().String()
}
