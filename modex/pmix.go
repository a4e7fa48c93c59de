//go:build pmix

package modex

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/volley/volley/cgo/pmix"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/plain"
	"github.com/volley/volley/internal/pmi"
)

const pmixAdvice = "it must set PMIX_NAMESPACE and PMIX_RANK"

// All of a rank's records are one value under this key. So every key that is asked for exists. A PMIx server would wait
// for a missing one to appear.
const pmixKey = "volley.records"

// How long a rank that is leaving waits for a server that does not answer.
const (
	pmixCloseTimeout = 5 * time.Second
	pmixAbortTimeout = 2 * time.Second
)

// pmixModex keeps records with a PMIx server.
type pmixModex struct {
	identity
	ownRecords
	client    *pmix.Client
	stopWatch func()

	closed     context.Context
	markClosed context.CancelFunc
	close      func() error
	calls      sync.RWMutex // read-locked by each call into the library; finalizing waits for those
	inFence    atomic.Bool
}

func pmixRankID() string {
	if os.Getenv("PMIX_NAMESPACE") == "" || os.Getenv("PMIX_RANK") == "" {
		return ""
	}
	return os.Getenv("PMIX_NAMESPACE") + " " + os.Getenv("PMIX_RANK")
}

func joinByPMIx(ctx context.Context) (Modex, error) {
	if err := takeRank(); err != nil {
		return nil, err
	}
	m := new(pmixModex)
	m.closed, m.markClosed = context.WithCancel(context.Background())
	m.close = sync.OnceValue(m.finalize)
	if err := m.call(ctx, m.connect); err != nil {
		return nil, err
	}
	m.stopWatch = exitIfOrphaned(m.self.Rank, m.client.Lost())
	return m, nil
}

func (m *pmixModex) connect() (err error) {
	m.client, err = pmix.Init()
	if err != nil {
		return fmt.Errorf("%w; to run alone, unset the launcher's variables", err)
	}
	m.size, err = m.client.JobCount(pmix.JobSize)
	if err != nil {
		return err
	}
	// The tasks of a step without PMIx inherit the variables of a step that srun was run from.
	tasks, _ := strconv.Atoi(os.Getenv("SLURM_STEP_NUM_TASKS"))
	if strings.HasPrefix(m.client.Namespace(), "slurm.pmix.") && m.size < tasks {
		return fmt.Errorf("its job has %d ranks, and this step of Slurm's %d tasks: use `srun --mpi=pmix`", m.size, tasks)
	}
	local, err := m.client.JobCount(pmix.LocalSize)
	m.distributed = err != nil || local != m.size
	m.self = Name{Job: pmi.JobNumber(m.client.Namespace()), Rank: m.client.Rank()}
	return nil
}

// call runs a blocking call of the library. That cannot be interrupted, so if ctx ends it is left to finish in the
// background.
func (m *pmixModex) call(ctx context.Context, blocking func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	result := inBackground(func() error {
		m.calls.RLock()
		defer m.calls.RUnlock()
		if m.closed.Err() != nil {
			return core.ErrClosed
		}
		return blocking()
	})
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-m.closed.Done():
		return core.ErrClosed
	}
}

func inBackground(blocking func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- blocking() }()
	return result
}

// Fence collects the records at each host's server, since a rank's own server may end with it.
func (m *pmixModex) Fence(ctx context.Context) error {
	records, err := json.Marshal(m.all())
	if err != nil {
		return err
	}
	m.inFence.Store(true)
	err = m.call(ctx, func() error {
		if err := m.client.Put(pmixKey, records); err != nil {
			return err
		}
		return m.client.Fence()
	})
	m.inFence.Store(err != nil)
	return err
}

func (m *pmixModex) Get(ctx context.Context, rank int, key string) ([]byte, error) {
	if err := checkGet(rank, m.size, key); err != nil {
		return nil, err
	}
	var records map[string][]byte
	err := m.call(ctx, func() error {
		text, err := m.client.Get(rank, pmixKey)
		if err == nil && json.Unmarshal(text, &records) != nil {
			err = fmt.Errorf("the launcher damaged the records of rank %d", rank)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	value, found := records[key]
	if !found {
		return nil, noRecord(rank, key)
	}
	return value, nil
}

func (m *pmixModex) Abort(code int, reason string) {
	announceAbort(m.self.Rank, reason)
	ctx, cancel := context.WithTimeout(context.Background(), pmixAbortTimeout)
	_ = m.call(ctx, func() error { return m.client.Abort(pmi.ExitStatus(code), plain.Lines(reason)) }) // the exit tells too
	cancel()
	os.Exit(pmi.ExitStatus(code))
}

func (m *pmixModex) Close() error { return m.close() }

// finalize skips PMIx_Finalize while the fence is unfinished, so the launcher takes the rank for failed.
func (m *pmixModex) finalize() error {
	m.stopWatch()
	m.markClosed()
	if m.inFence.Load() {
		return nil
	}
	result := inBackground(func() error {
		m.calls.Lock()
		defer m.calls.Unlock()
		return m.client.Finalize()
	})
	select {
	case err := <-result:
		return err
	case <-time.After(pmixCloseTimeout):
		return fmt.Errorf("the PMIx server did not answer in %v", pmixCloseTimeout)
	}
}
