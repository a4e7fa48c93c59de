// Package spawn starts a new job for a running one: through volley's launcher where there is one, and
// otherwise as children of this process.
package spawn

import (
	"context"

	"github.com/volley/volley/internal/pmi"
	"github.com/volley/volley/modex"
)

// For returns the spawner for a rank of m's job.
func For(m modex.Modex) Spawner {
	if own, ok := m.(pmi.ClientHolder); ok {
		return launched{own.Launcher()}
	}
	return local{}
}

// A Command is what N consecutive ranks of the new job run.
type Command struct {
	Path      string
	Args, Env []string
	Dir       string
	N         int
	Hosts     []string
}

// A Request describes a new job.
type Request struct {
	Commands []Command
	Env      []string // for every rank, as KEY=value; a command's own comes after it. It holds a secret.
	// FT keeps the job going when one of its ranks fails, or the process that asked for it does.
	FT bool
}

// A Spawner starts jobs. It is safe for concurrent use.
type Spawner interface {
	// Spawn returns once the ranks have been started. After an error none is left.
	Spawn(ctx context.Context, r Request) (Job, error)
}

// A Job is one that was spawned. Until Release, it ends if the job that asked for it fails or aborts.
type Job interface {
	// Lost is closed when the first of its ranks has ended, for whatever reason. Err then says which and how.
	Lost() <-chan struct{}
	Err() error

	// Kill returns once no rank is left. That is no failure of the launcher's.
	Kill()

	// Release lets the job go on, whatever becomes of this one.
	Release()
}

// firstLoss is a Job's Lost and Err.
type firstLoss struct {
	lost context.Context
	lose context.CancelCauseFunc // only the first call counts
}

func newFirstLoss() (f firstLoss) {
	f.lost, f.lose = context.WithCancelCause(context.Background())
	return f
}

func (f firstLoss) Lost() <-chan struct{} { return f.lost.Done() }
func (f firstLoss) Err() error            { return context.Cause(f.lost) }
