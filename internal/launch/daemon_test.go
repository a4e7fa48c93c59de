package launch

import (
	"bufio"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/launch/daemon"
	"github.com/volley/volley/internal/launch/placement"
)

func TestNoRankStartsWhileTheJobIsStopped(t *testing.T) {
	cmd, err := daemon.Command()
	require.NoError(t, err)
	h := &host{cmd: cmd}
	orders, reports, err := h.start()
	require.NoError(t, err)
	defer reports.Close()
	buffered := bufio.NewReader(reports)
	h.channel = control.Open(buffered, orders)
	defer func() {
		h.channel.Close()
		assert.NoError(t, cmd.Wait())
	}()
	require.NoError(t, control.AwaitGreeting(buffered, io.Discard))
	expect := func(want control.Message) {
		t.Helper()
		got, err := h.channel.Receive()
		require.NoError(t, err)
		require.IsType(t, want, got)
	}
	p, _ := newPlanner(Job{Programs: shell(1, "true")})
	for _, order := range p.orders(placement.Host{Local: true, Ranks: []int{0}}, control.NoInput) {
		h.send(order)
	}
	expect(control.Ready{})

	h.send(control.Signal{Name: "SIGTSTP"})
	h.send(control.Start{})
	for range 10 { // each round trip is a chance to start one
		h.send(control.Prepare{})
		expect(control.Ready{})
	}
	h.send(control.Signal{Name: "SIGCONT"})
	expect(control.Started{})
}
