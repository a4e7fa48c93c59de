package actors

import (
	"os"
	"path/filepath"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/volley/volley"
)

// An Outcome is how a call ended for its caller.
type Outcome uint32

// Any other error, or a wrong reply, ends the caller's process.
const (
	Pending Outcome = iota
	Answered
	Interrupted
	Expired
	Canceled
	Closed
)

func (o Outcome) String() string {
	return [...]string{"pending", "answered", "interrupted", "expired", "canceled", "closed"}[o]
}

// An entry is about one call, or one exchange on a stream. Actors appear by their IDs.
type entry struct {
	client, onStream, outcome atomic.Uint32
	server, runs              atomic.Uint32
	abandoned                 atomic.Uint32 // a held handler has seen its context end
}

// A ledger has an entry for each number. The first counts the numbers that have been given out, in its runs.
type ledger []entry

// ledgerSize is that of a sparse file.
const ledgerSize = 96 << 20

func ledgerPath(dir string) string { return filepath.Join(dir, "ledger") }

func openLedger(dir string) (ledger, error) {
	file, err := os.OpenFile(ledgerPath(dir), os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	memory, err := unix.Mmap(int(file.Fd()), 0, ledgerSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, err
	}
	return volley.Slice[entry](memory), nil
}

func (l ledger) close() error { return unix.Munmap(volley.Bytes(l)) }

// open returns the number for a new call.
func (l ledger) open(client uint32) int {
	number := int(l[0].runs.Add(1))
	l[number].client.Store(client)
	return number
}

// next is the number that open will return.
func (l ledger) next() int { return int(l[0].runs.Load()) + 1 }
