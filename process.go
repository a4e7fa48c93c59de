package volley

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/volley/volley/bml"
	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/builtin"
	"github.com/volley/volley/internal/coll"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/directory"
	"github.com/volley/volley/internal/dpm"
	"github.com/volley/volley/internal/ft"
	"github.com/volley/volley/internal/launch/spawn"
	"github.com/volley/volley/internal/notice"
	"github.com/volley/volley/internal/oob/inet"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/pmi"
	"github.com/volley/volley/internal/progress"
	"github.com/volley/volley/internal/request"
	"github.com/volley/volley/internal/rma"
	"github.com/volley/volley/internal/rma/heap"
	"github.com/volley/volley/internal/sandbox"
	"github.com/volley/volley/internal/secure"
	"github.com/volley/volley/modex"
	"github.com/volley/volley/pml"
)

// A Process is one rank's connection to its job. There is no global state: one OS process may
// hold several, which is how package volleytest runs a job inside "go test".
type Process struct {
	modex       modex.Modex
	directory   *directory.Directory
	links       *bml.BML
	layer       pml.Layer
	notices     *notice.Dispatcher
	failures    *ft.Service
	heap        *heap.Heap
	pending     *coll.Pending
	oneSided    *rma.Service
	others      *dpm.Service
	world, self *Comm
	registry    Registry
	parent      *Comm

	observer      func(Event)  // or nil
	monitor       *pml.Monitor // or nil
	profilePrefix string       // or empty

	timeout     time.Duration
	giveUp      context.Context // ends when a Shutdown's context does
	markGivenUp context.CancelCauseFunc
	end         sync.Once
	endErr      error
}

// Init joins the job that launched this program, or forms a job of one if nothing did. It returns
// once every rank has called it. ctx bounds only Init itself.
func Init(ctx context.Context, opts ...Option) (*Process, error) {
	var o options
	for _, opt := range opts {
		opt(&o)
	}
	p := &Process{modex: o.modex, observer: o.observer}
	p.giveUp, p.markGivenUp = context.WithCancelCause(context.Background())
	if err := p.join(ctx, &o); err != nil {
		if p.modex != nil {
			_ = p.modex.Close() // err is the cause
		}
		return nil, processError("init", err)
	}
	if sandboxed, ok := p.modex.(sandbox.Modex); ok {
		sandboxed.OnKill(func() (killed bool) {
			p.end.Do(func() { killed, p.endErr = true, p.crash() })
			return killed
		})
	}
	return p, nil
}

// join checks all that it can before it takes the rank, which a process can do only once.
func (p *Process) join(ctx context.Context, o *options) error {
	params, err := o.resolve()
	if err != nil {
		return err
	}
	p.profilePrefix, err = profilePrefix(params)
	if err != nil {
		return err
	}
	choice, err := builtin.Choose(params, o.transports)
	if err := cmp.Or(err, pml.Check(params), ctx.Err()); err != nil {
		return err
	}
	if p.modex == nil {
		launcher, err := modex.Detect(ctx)
		if err != nil {
			return err
		}
		p.modex = launcher
	}
	p.directory, p.timeout = directory.New(p.modex), timeoutParam.Get(params)
	if timed, ok := p.modex.(modex.Timed); ok {
		timed.SetFailureTimeout(p.timeout)
	}
	if confined, ok := p.modex.(inet.Confined); ok {
		confined.SetPorts(inet.Ports(params))
	}
	if own, ok := p.modex.(pmi.ClientHolder); ok && choice.SingleCopy {
		own.Launcher().AcceptPtracer()
	}
	return p.open(ctx, params, bml.Config{
		Directory: p.directory, Logger: o.logger.With("self", p.modex.Self()), Timeout: p.timeout,
		Heartbeats: ft.On(params), Loopback: choice.Loopback, Transports: choice.Others, Required: choice.Required,
		Encrypt: secure.PolicyOf(params), Private: choice.Private, Monitored: monitorParam.Get(params) || p.profilePrefix != "",
	})
}

func (p *Process) open(ctx context.Context, params param.Values, config bml.Config) (err error) {
	config.Engine, err = progress.New(params, p.directory.Size())
	if err != nil {
		return err
	}
	p.links = bml.New(config)
	p.heap = heap.New(config.Transports, config.Engine.Do)
	p.pending = coll.NewPending(config.Engine)
	p.oneSided = rma.New(rma.Config{BML: p.links, Heap: p.heap, MessagesUse: func(memory []byte) bool {
		return p.layer.Uses(memory) || p.pending.Uses(memory)
	}})
	p.layer, err = pml.Open(ctx, p.links, params)
	if err != nil {
		return err
	}
	if registrar, ok := p.layer.(btl.Registrar); ok {
		p.heap.AddRegistrar(registrar)
	}
	if p.observer != nil {
		p.layer = pml.Observe(p.layer, request.NewObserver(config.Engine, p.observer), isUserContext)
	}
	if config.Monitored {
		p.monitor = pml.NewMonitor(p.layer, isUserContext)
		p.layer = p.monitor
	}
	p.offerReports()
	p.notices = notice.NewDispatcher(p.layer.Notify)
	p.failures = ft.New(ft.Config{
		Layer: p.layer, Channel: p.notices.Channel(jobID.context(userContext), p.directory.World()), Launcher: p.modex,
		Logger: config.Logger, Timeout: config.Timeout, Describe: p.directory.Describe,
	}, params)
	p.others = dpm.New(dpm.Config{
		Layer: p.layer, Directory: p.directory, Notices: p.notices, Params: params, Logger: config.Logger, Timeout: config.Timeout,
		Heartbeats: config.Heartbeats,
	})
	if err = p.openRegistry(params, config); err != nil {
		_ = p.layer.Abort() // err is the cause
		return err
	}
	p.notices.OnChange(func(peer core.Name, fate core.Fate) {
		p.failures.Changed(peer, fate)
		p.registry.service.Changed(peer, fate)
	})
	p.layer.Listen(p.notices)
	p.world = p.newComm(worldID, Group{p.directory.World()}, Group{})
	p.self = p.newComm(selfID, Group{core.Range(p.directory.Self(), 1)}, Group{})
	p.self.SetAttr(bml.Key{}, bml.Holder{BML: p.links}) // for package service
	if err = p.directory.Form(ctx, params); err == nil {
		err = p.layer.Formed(ctx)
	}
	if err == nil {
		err = p.failures.Start(ctx, p.world.messages)
	}
	if _, sandboxed := p.modex.(sandbox.Modex); err == nil && !sandboxed {
		if address := dpm.TakeParentAddress(); address != "" {
			p.parent, err = p.world.Connect(ctx, 0, address)
		}
	}
	if err != nil {
		_ = p.crash() // err is the cause
	}
	return err
}

// crash ends the process as its peers would see a crash.
func (p *Process) crash() error {
	if p.failures.Watching() {
		p.others.Close(spawn.Job.Release)
	} else {
		p.others.Close(spawn.Job.Kill)
	}
	p.heap.Close()
	p.failures.Stop()
	defer p.registry.service.Abort()
	return p.layer.Abort()
}

// World returns the communicator of all the job's ranks.
func (p *Process) World() *Comm { return p.world }

// Self returns the communicator of this rank alone.
func (p *Process) Self() *Comm { return p.self }
