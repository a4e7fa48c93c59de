package process_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/fabrics"
)

// sendUnreadable sends a message whose second half crashes the process that copies it.
func (p *worker) sendUnreadable(peer, size int) error {
	buf, err := unix.Mmap(-1, 0, size, unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return err
	}
	return errors.Join(unix.Mprotect(buf[size/2:], unix.PROT_NONE), p.world.Send(forever, peer, 0, buf))
}

// crashInCopy has the victim die while the library copies its message to the survivor.
func crashInCopy(t *testing.T, p path) (survivor, victim, bystander *rank) {
	const size = 1 << 20
	survivor, victim, bystander = startThree(t, p)
	survivor.do("irecv", victim.number, size)
	victim.post("send-unreadable", survivor.number, size)
	victim.ended = true
	require.Contains(t, victim.Wait().Stderr, "signal arrived during cgo execution")
	survivor.cannot(volley.ErrProcFailed, "wait")
	return survivor, victim, bystander
}

func TestCrashInUCXsCopy(t *testing.T) {
	t.Parallel()
	for _, row := range fabrics.Built {
		switch row.Name {
		case "ucx-sm":
			t.Run(row.Name, func(t *testing.T) {
				survivor, _, bystander := crashInCopy(t, pathOf(row))
				survivor.kill() // its queue is blocked, so Close would wait out failure_timeout
				bystander.cannot(volley.ErrProcFailed, "recv", survivor.number, 8)
			})
		case "ucx-tcp":
			t.Run("ucx-default", func(t *testing.T) {
				p := pathOf(fabrics.Row{MTL: row.MTL})
				survivor, victim, bystander := crashInCopy(t, p)
				checkSurvivors(p, survivor, victim, bystander)
			})
		}
	}
}
