package sys

import (
	"os"
	"testing"
	"testing/fstest"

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

func TestWhichKernelsCommitAnyPage(t *testing.T) {
	for _, c := range []struct {
		release, mode string
		want          bool
	}{
		{"6.1.0-18-amd64", "0", true},
		{"5.2.0", "0", true},
		{"5.1.21", "0", false},
		{"4.18.0-553.el8_10.x86_64", "0", false},
		{"4.18.0-553.el8_10.x86_64", "1", true},
		{"6.1.0", "2", false},
		{"6.1.0", "", false},
		{"", "0", false},
	} {
		root := fstest.MapFS{
			"proc/sys/kernel/osrelease":     {Data: []byte(c.release + "\n")},
			"proc/sys/vm/overcommit_memory": {Data: []byte(c.mode + "\n")},
		}
		assert.Equal(t, c.want, commitsAnyPage(root), "%+v", c)
	}
}
