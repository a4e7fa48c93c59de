package volley

import (
	"context"
	"os"

	"github.com/volley/volley/bml"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/pmi"
	"github.com/volley/volley/internal/registry"
	"github.com/volley/volley/internal/sandbox"
)

// A Registry is a small store that the job shares, and with "volley server" other jobs too. It holds
// names, which end with the process that published them, and counters, which last as long as it does.
// A name and a counter with the same key have nothing to do with each other.
//
// A key has 1 to 256 bytes and a value up to 64 KiB, of any kind, and a registry holds 64 MiB. A call
// that is refused returns [ErrInvalid] and changes nothing. Once the registry is lost, every call
// returns [ErrProcFailed], or [ErrUnreachable] if it was never reached.
//
// A Lookup or Await whose context ends leaves nothing behind. A Publish, Unpublish or Arith whose context
// had ended before the call does nothing. If it ends later, the error is also [ErrPending]: the request
// is still carried out or refused, once, and before any later call of this process.
type Registry struct{ service *registry.Service }

// Registry returns the registry of this process's job.
func (p *Process) Registry() *Registry { return &p.registry }

// Publish gives a name a value, until Unpublish or this process's end. It refuses a name that is published.
func (r *Registry) Publish(ctx context.Context, key, value string) error {
	return processError("publish", r.service.Publish(ctx, key, value))
}

// Lookup returns a name's value, and waits until it is published.
func (r *Registry) Lookup(ctx context.Context, key string) (string, error) {
	value, err := r.service.Lookup(ctx, key)
	return value, processError("lookup", err)
}

// Unpublish ends a name that this process published, and refuses any other.
func (r *Registry) Unpublish(ctx context.Context, key string) error {
	return processError("unpublish", r.service.Unpublish(ctx, key))
}

// An ArithOp is a way to change a counter.
type ArithOp int

// The operations. Divide truncates towards zero, as Go's does.
const (
	Add ArithOp = iota
	Subtract
	Multiply
	Divide
)

var arithKinds = map[ArithOp]registry.Kind{
	Add: registry.Add, Subtract: registry.Subtract, Multiply: registry.Multiply, Divide: registry.Divide,
}

// Arith atomically changes a counter that starts at 0, and returns the result. It refuses to divide by
// zero or to overflow.
func (r *Registry) Arith(ctx context.Context, key string, op ArithOp, operand int64) (int64, error) {
	kind, known := arithKinds[op]
	if !known {
		return 0, processError("arith", core.Invalidf("operation %d: want Add, Subtract, Multiply or Divide", op))
	}
	result, err := r.service.Arith(ctx, key, kind, operand)
	return result, processError("arith", err)
}

// Await returns once the counter has reached at least level, even if it has fallen again since the
// registry took the call.
func (r *Registry) Await(ctx context.Context, key string, level int64) error {
	return processError("await", r.service.Await(ctx, key, level))
}

// openRegistry comes before the job has formed, so that no rank can ask before another listens.
func (p *Process) openRegistry(params param.Values, config bml.Config) (err error) {
	c := registry.Config{
		Network: registry.Network{Params: params, Timeout: config.Timeout, Logger: config.Logger},
		Channel: p.notices.Channel(jobID.context(orderedContext), p.directory.World()), Tunnels: p.directory.Tunnel,
		Rank: p.directory.Self().Rank, Getenv: os.Getenv,
	}
	if _, sandboxed := p.modex.(sandbox.Modex); sandboxed {
		c.Getenv = func(string) string { return "" }
	} else {
		defer func() { _ = os.Unsetenv(registry.EnvParent) }() // what this program starts is no part of the family
	}
	if launcher, ok := p.modex.(pmi.ClientHolder); ok {
		c.Launcher = launcher.Launcher().OpenRegistry
	}
	p.registry.service, err = registry.Start(c)
	if err != nil {
		return err
	}
	p.failures.OnFailure(func(name Name) { // the message layer tells of every fate but this one
		if name == p.directory.Self() {
			p.registry.service.Changed(name, core.Failed)
		}
	})
	return nil
}
