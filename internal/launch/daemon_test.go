package launch

import (
	"bufio"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/launch/agent"
	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/testing/testenv"
)

func TestNoRankStartsWhileTheJobIsStopped(t *testing.T) {
	daemon, err := agent.Local()
	require.NoError(t, err)
	err = daemon.Run(testenv.Watchdog(t), func(from *bufio.Reader, to io.WriteCloser) error {
		channel := control.Open(from, to)
		defer channel.Close()
		expect := func(want control.Message) {
			t.Helper()
			got, err := channel.Receive()
			assert.NoError(t, err)
			assert.IsType(t, want, got)
		}
		p, _ := newPlanner(Job{Programs: shell(1, "true")})
		for _, order := range p.orders(true, control.Part{Ranks: map[int]int{0: 0}}, nil) {
			channel.Send(order)
		}
		expect(control.Ready{})

		channel.Send(control.Signal{Name: "SIGTSTP"})
		channel.Send(control.Start{})
		for range 10 { // each round trip is a chance to start one
			channel.Send(control.Prepare{})
			expect(control.Ready{})
		}
		channel.Send(control.Signal{Name: "SIGCONT"})
		expect(control.Started{})
		return agent.ErrFinished
	})
	require.ErrorIs(t, err, agent.ErrFinished)
	assert.True(t, daemon.Cmd.ProcessState.Success())
}
