//go:build race

// Package race tells the race detector about ordering that it cannot see, because it passes
// through mapped memory or the kernel. That matters when several ranks share one OS process.
package race

import (
	"runtime"
	"unsafe"

	"github.com/volley/volley/internal/core"
)

// Enabled reports whether the race detector is on.
const Enabled = true

// Names that share a mailbox get edges that they did not earn, which can only hide a race.
var mailboxes [1024]uint64

func mailbox(n core.Name) unsafe.Pointer {
	return unsafe.Pointer(&mailboxes[(n.Job+uint64(n.Rank))%uint64(len(mailboxes))])
}

// Send orders all that came before it ahead of any later Receive by the same name.
func Send(to core.Name) { runtime.RaceReleaseMerge(mailbox(to)) }

// Receive is the other end of Send.
func Receive(self core.Name) { runtime.RaceAcquire(mailbox(self)) }
