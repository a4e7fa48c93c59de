package launch

import (
	"io"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/launch/hostfile"
	"github.com/volley/volley/internal/testing/testenv"
)

const fakeDaemonFlag = "-impostor"

// wrongMessages are what a daemon must not send, by the error that each draws.
var wrongMessages = map[string]control.Message{
	"spoke for rank 7, which is not there":  control.Exited{Rank: 7},
	"spoke for rank -1, which is not there": control.Data{Rank: -1},
	"control.Kill, which is not for":        control.Kill{},
	"which were not sent":                   control.Credit{Bytes: 1},
}

func runFakeDaemon(wrong string) {
	_ = control.Greet(os.Stdout)
	launcher := control.Open(os.Stdin, os.Stdout)
	launcher.Send(control.Ready{})
	launcher.Send(wrongMessages[wrong])
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(0)
}

func TestMessageThatHasNoAddresseeEndsTheJobAtOnce(t *testing.T) {
	for want := range wrongMessages {
		status, err := Run(testenv.Watchdog(t), Job{
			Programs: shell(1, "true"),
			Hosts:    []hostfile.Entry{{User: "user", Name: "127.0.0.1", Slots: 1}},
			Agent:    []string{os.Args[0], fakeDaemonFlag, want},
			Silence:  time.Hour,
		})
		require.ErrorContains(t, err, want)
		assert.Equal(t, 1, status)
	}
}
