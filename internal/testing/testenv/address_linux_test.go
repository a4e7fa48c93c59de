package testenv

import (
	"context"
	"net"
	"os/exec"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAReservedAddressIsFreeWhileChildrenStart(t *testing.T) {
	ctx, stop := context.WithCancel(Watchdog(t))
	var starters sync.WaitGroup
	defer starters.Wait()
	defer stop()
	for range 4 {
		starters.Go(func() {
			for ctx.Err() == nil {
				assert.NoError(t, exec.Command("true").Run())
			}
		})
	}
	reserved := map[string]bool{}
	for range 500 {
		address := ReserveAddress(t)
		require.False(t, reserved[address], "%s was reserved twice", address)
		reserved[address] = true
		_, err := net.Dial("tcp", address)
		require.ErrorIs(t, err, syscall.ECONNREFUSED)
		listener, err := net.Listen("tcp", address)
		require.NoError(t, err)
		listener.Close()
	}
}
