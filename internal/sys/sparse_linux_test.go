package sys

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestSparseFileHasAllItsPagesOnlyUnderStrictOvercommit(t *testing.T) {
	defer func(actual func() bool) { overcommits = actual }(overcommits)
	size := 16 * os.Getpagesize()
	for _, strict := range []bool{false, true} {
		overcommits = func() bool { return !strict }
		fd, err := NewSparseFile("test", size)
		require.NoError(t, err)
		sealed, err := SealedSize(fd)
		require.NoError(t, err)
		assert.Equal(t, size, sealed)
		var stat unix.Stat_t
		require.NoError(t, unix.Fstat(fd, &stat))
		assert.Equal(t, strict, stat.Blocks > 0)
		Close(fd)
	}
}
