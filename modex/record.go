package modex

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/plain"
	"github.com/volley/volley/internal/sys"
)

// ownRecords collects what a rank puts, for a modex that publishes it all at the fence.
type ownRecords struct {
	mu      sync.Mutex
	records map[string][]byte
}

func (r *ownRecords) Put(_ context.Context, key string, value []byte) error {
	if err := checkPut(key, value); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.records == nil {
		r.records = map[string][]byte{}
	}
	r.records[key] = bytes.Clone(value)
	return nil
}

func (r *ownRecords) all() map[string][]byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.records)
}

func checkKey(key string) error {
	if key == "" || len(key) > MaxKey || strings.Trim(key, "abcdefghijklmnopqrstuvwxyz0123456789.") != "" {
		return core.Invalidf("record key %.40q: want 1 to %d lower-case letters, digits and dots", key, MaxKey)
	}
	return nil
}

func checkPut(key string, value []byte) error {
	if len(value) > MaxValue {
		return core.Invalidf("record %.40q has %d bytes, and the limit is %d", key, len(value), MaxValue)
	}
	return checkKey(key)
}

func checkGet(rank, size int, key string) error {
	if rank < 0 || rank >= size {
		return core.Invalidf("rank %d in a job of %d", rank, size)
	}
	return checkKey(key)
}

func noRecord(rank int, key string) error {
	return fmt.Errorf("%w: %q of rank %d", ErrNoRecord, key, rank)
}

func announceAbort(rank int, reason string) {
	fmt.Fprintf(os.Stderr, "volley: abort at rank %d: %s\n", rank, plain.Lines(reason))
	// Hydra drops what it has not read when it hears of an abort, so give it a moment to read the reason.
	if info, err := os.Stderr.Stat(); err == nil && info.Mode()&os.ModeNamedPipe != 0 {
		for i := 0; i < 500 && sys.Unread(syscall.Stderr) > 0; i++ {
			time.Sleep(time.Millisecond)
		}
	}
}

// An identity is a process's name, and what it knows of its job.
type identity struct {
	self        Name
	size        int
	distributed bool
}

func (p identity) Self() Name        { return p.self }
func (p identity) Size() int         { return p.size }
func (p identity) Distributed() bool { return p.distributed }
