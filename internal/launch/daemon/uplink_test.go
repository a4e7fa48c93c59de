package daemon

import (
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/testing/testenv"
)

func TestValueIsFetchedOncePerBarrier(t *testing.T) {
	testenv.Watchdog(t)
	left, right := net.Pipe()
	u, launcher := newUplink(control.Open(left, left), nil), control.Open(right, right)
	defer launcher.Close()
	asked := make(chan []string)
	go func() {
		var keys []string
		for m, err := launcher.Receive(); err == nil; m, err = launcher.Receive() {
			key := m.(control.Fetch).Key
			keys = append(keys, key)
			u.answer(control.Value{Key: key, Text: "v", Found: key == "k"})
		}
		asked <- keys
	}()
	for range 2 {
		var ranks sync.WaitGroup
		for range 16 {
			ranks.Go(func() {
				value, _ := u.Fetch("k")
				assert.Equal(t, "v", value)
			})
		}
		ranks.Wait()
		_, found := u.Fetch("absent")
		assert.False(t, found)
		u.forget()
	}
	u.launcher.Close()
	assert.Equal(t, []string{"k", "absent", "k", "absent"}, <-asked)
}
