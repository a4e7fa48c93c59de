package volley

import (
	"context"

	"github.com/volley/volley/internal/coll"
	"github.com/volley/volley/internal/dpm"
	"github.com/volley/volley/internal/launch/spawn"
)

// A Command is what N consecutive ranks of a spawned job run.
type Command struct {
	Path      string   // looked up in PATH unless it has a slash
	Args, Env []string // without the program's name; additions to the environment, as KEY=value
	Dir       string
	N         int
	Hosts     []string // as for "volley run --host"; by default the root's
}

// Spawn starts a new job and returns an intercommunicator to it. Only root's cmds count. All survivors get
// the same outcome; on error no child is left. Children inherit the root's parameters, and so --ft.
func (c *Comm) Spawn(ctx context.Context, root int, cmds ...Command) (*Comm, error) {
	p := c.process
	children := dpm.ChildJob{Spawner: spawn.For(p.modex), FT: p.failures.Watching(), Environ: p.childEnviron}
	for _, cmd := range cmds {
		children.Commands = append(children.Commands, spawn.Command(cmd))
	}
	return c.meet(coll.Spawn, root, func(side dpm.Side, undo func()) error { return p.others.Spawn(ctx, side, children, undo) })
}

// childEnviron returns the variables that make a spawned job share this one's registry and network. They hold a secret.
// remote says that children may be on other hosts.
func (p *Process) childEnviron(remote bool) ([]string, error) {
	environ, err := p.registry.service.Environ(remote)
	return append(environ, p.layer.ChildEnviron()...), err
}

// Parent is nil unless this job was spawned, and again once that Comm is freed.
func (p *Process) Parent() *Comm {
	if p.parent == nil || p.parent.freed.Load() {
		return nil
	}
	return p.parent
}
