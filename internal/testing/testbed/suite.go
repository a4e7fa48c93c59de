package testbed

import (
	"flag"
	"strconv"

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
