package volley

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/launch/spawn"
	"github.com/volley/volley/modex"
)

// Close fails what is pending with [ErrClosed], then waits until live peers hold its completed sends, revocations and
// agreement decisions. It is not collective. Later calls return what the first did.
//
// It waits for a rank of its own job that is only stopped, as every other call does, unless the parameter ft is on. For any
// other peer it waits one failure_timeout in all, and then returns an error that names those whose messages are lost.
func (p *Process) Close() error {
	p.end.Do(func() {
		if launcher, ok := p.modex.(modex.Leaver); ok {
			launcher.Leaving()
		}
		p.others.Close(spawn.Job.Release)
		p.heap.Close()
		patience := &core.Patience{GiveUp: p.giveUp, Timeout: p.timeout, Unlimited: func(peer Name) bool {
			return peer.Job == p.directory.Self().Job && !p.failures.Watching()
		}}
		p.endErr = processError("close", errors.Join(
			p.writeProfile(), p.registry.service.Close(patience), p.failures.Close(patience), p.layer.Close(patience), p.closeModex(),
		))
		p.notices.Flush()
		p.registry.service.Release()
	})
	return p.endErr
}

// Shutdown is Close, but gives up on live peers when ctx ends, with an error that wraps ctx's and names those whose
// messages are lost. That also ends the wait of a Close that is in progress. Peers that are running still get a moment
// to take their goodbye.
func (p *Process) Shutdown(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { p.markGivenUp(ctx.Err()) })()
	return p.Close()
}

// closeModex leaves a launcher that is slow to a goroutine, soon after a Shutdown has given up.
func (p *Process) closeModex() error {
	const grace = time.Second
	closed := make(chan error, 1)
	go func() { closed <- p.modex.Close() }()
	select {
	case err := <-closed:
		return err
	case <-p.giveUp.Done():
	}
	select {
	case err := <-closed:
		return err
	case <-time.After(grace):
		return fmt.Errorf("the launcher has not answered: %w", context.Cause(p.giveUp))
	}
}

// Abort ends this job, and those it spawned, with a non-zero exit code. It does not return.
func (p *Process) Abort(code int, reason string) {
	p.others.Close(spawn.Job.Kill)
	p.modex.Abort(code, reason)
	panic("volley: the modex's Abort returned")
}
