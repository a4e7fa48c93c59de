//go:build verbs

package process_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/volley/volley/internal/testing/cable"
	"github.com/volley/volley/internal/testing/rxe"
)

func TestVerbsShowsMessagesOnTheCableAndNoSecret(t *testing.T) {
	rxe.NeedVM(t)
	meeting := cable.Meeting{
		Ranks: 2, Rendezvous: [2]string{"127.0.0.1:7400", "127.0.0.1:7401"}, Env: []string{"VOLLEY_BTL=verbs", "VOLLEY_FAILURE_TIMEOUT=1m"},
		// Between two ranks on one device, soft-RoCE makes no packet.
		Command: func(rank int, command []string) []string {
			return append([]string{"env", fmt.Sprint("VOLLEY_VERBS_DEVICES=rxe", rank)}, command...)
		},
	}
	assert.True(t, meeting.Overhear(t, cable.NewTap(t, "/proc/self/ns/net")))
}
