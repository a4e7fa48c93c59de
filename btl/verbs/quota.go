//go:build verbs && linux && cgo

package verbs

import (
	"fmt"
	"os"
	"sync"

	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/internal/sys"
)

// A quota counts foreign links and their handshakes, and keeps what they lock to a quarter of the limit. A job's cache of registrations
// makes do with less if it must.
type quota struct {
	mu    sync.Mutex
	links int
}

// foreignQuota is the process's, as the limit is.
var foreignQuota quota

func (q *quota) take() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	limit, each := sys.LockLimit(), plan.ForeignLocked(os.Getpagesize())
	if q.links >= limit/4/each {
		return fmt.Errorf("the locked-memory limit (ulimit -l) is %d KiB, and a quarter of it has room for %d links of services, at %d KiB each",
			limit>>10, limit/4/each, each>>10)
	}
	q.links++
	return nil
}

func (q *quota) give() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.links--
}
