//go:build ucx && linux

package ucp

import (
	"testing"

	"github.com/stretchr/testify/require"
)

const epollInfo = "pos:\t0\nflags:\t02\ntfd:       21 events:       1d data:     55d0c0ffee10  pos:0 ino:9f sdev:9\ntfd: 7 events: x data: 0\n"

func TestAnEpollSetIsRead(t *testing.T) {
	require.Equal(t, []epollEntry{{21, 0x1d, 0x55d0c0ffee10}}, parseEpoll(epollInfo))
}

func FuzzParseEpoll(f *testing.F) {
	f.Add(epollInfo)
	f.Fuzz(func(t *testing.T, info string) {
		for _, entry := range parseEpoll(info) {
			require.GreaterOrEqual(t, entry.fd, 0)
		}
	})
}
