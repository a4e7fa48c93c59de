//go:build verbs && linux

package rma_test

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/rxe"
	"github.com/volley/volley/internal/testing/testenv"
)

func init() {
	programs["lock-limit"], programs["exchange"] = pair(underLockLimit), pair(exchange)
	if rxe.Ports() != nil {
		transports = append(transports, "verbs")
		setups = append(setups,
			setup{"verbs", []string{"btl=verbs"}},
			setup{"verbs+shm+tcp", []string{"btl=shm,verbs,tcp", "btl=shm,tcp", "btl=verbs,tcp"}})
	}
}

func underLockLimit(r *rank) error {
	_, allocErr := r.Alloc(16 << 20)
	_, windowErr := r.NewWindow(forever, 16<<20)
	for _, err := range []error{allocErr, windowErr} {
		if !errors.Is(err, unix.ENOMEM) || !strings.Contains(err.Error(), "ulimit -l") {
			return fmt.Errorf("past the limit: %w", err)
		}
	}
	w, err := r.NewWindow(forever, long)
	if err != nil {
		return err
	}
	buf, err := r.Alloc(2 * long)
	if err != nil {
		return err
	}
	for err == nil { // leave nothing with which to register
		_, err = r.Alloc(16 << 10)
	}
	peer, got := 1-r.Rank(), make([]byte, long)
	copy(buf, testenv.Noise(r.Rank(), long))
	_, err = r.Sendrecv(forever, peer, 0, buf[:long], peer, 0, buf[long:])
	return cmp.Or(err, same(testenv.Noise(peer, long), buf[long:], "the message"),
		wait(w.Put(peer, 0, buf[:1])), wait(w.Put(peer, 0, testenv.Noise(7, long))), wait(w.Get(peer, 0, got)), same(testenv.Noise(7, long), got, "the Get"),
		w.Free(forever), r.Process.Free(buf))
}

func TestVerbsUnderALockLimit(t *testing.T) {
	port := rxe.Need(t)[0]
	rxe.ExpectTraffic(t, 100)
	limited := []string{"prlimit", "--memlock=8388608"}
	if os.Getuid() == 0 { // who has no limit
		limited = append(limited, "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")
	}
	ranks := slices.Concat(limited, harness.Program("lock-limit"))
	harness.Start(t, harness.Job(2, ranks, "--param", "btl=verbs", "--param", "verbs_devices="+port)).Wait().OK(t)
}

func TestVerbsNeitherRegistersNorCopiesAllocMemory(t *testing.T) {
	port := rxe.Need(t)[0]
	result := harness.Run(t, 2, "exchange", "--param", "btl=verbs", "--param", "verbs_devices="+port, "--param", "verbose=on").OK(t)
	assert.Equal(t, 2, strings.Count(result.Stderr, `"bytes registered"=0 "bytes copied"=0`), result.Stderr)
}

func exchange(r *rank) error {
	buf, err := r.Alloc(2 * long)
	for _, size := range []int{20_000, long} {
		if err == nil {
			_, err = r.Sendrecv(forever, 1-r.Rank(), 0, buf[:size], 1-r.Rank(), volley.AnyTag, buf[long:])
		}
	}
	return err
}
