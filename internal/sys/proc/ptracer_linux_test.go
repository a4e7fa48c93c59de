package proc

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestAParentThatRunsAnotherProgramIsNoPtracer(t *testing.T) {
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	defer unix.Close(socket)
	OfferPtracer(socket)
	owner, err := unix.FcntlInt(uintptr(socket), unix.F_GETOWN, 0)
	require.NoError(t, err)
	assert.Equal(t, os.Getpid(), owner)
}
