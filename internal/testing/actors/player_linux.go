package actors

import (
	"context"
	"fmt"
	"net"
	"net/rpc"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/volley/volley"
	"github.com/volley/volley/service"
)

// forever is the context of actors, which the harness's watchdog ends from outside.
var forever = context.Background()

// A player is the process behind an Actor, which calls its exported methods by net/rpc.
type player struct {
	id      uint32
	ledger  ledger
	process *volley.Process

	server  atomic.Pointer[service.Server]
	client  atomic.Pointer[service.Client]
	cues    sync.Map // by a call's number
	loaded  sync.WaitGroup
	resting atomic.Bool  // the load is to end
	rounds  atomic.Int64 // of messages in its job

	publisher atomic.Pointer[publisher]
	readers   sync.Map // by a subscription's number

	listened, firstCalled atomic.Int64 // in Unix nanoseconds

	mu      sync.Mutex
	guarded [][]byte
}

// None stands for an argument or a result that a method does not need.
type None = bool

// Act is the program of an actor. Its arguments are the stage's directory and the first rank's ID.
func Act(args []string) (err error) {
	p := new(player)
	if p.ledger, err = openLedger(args[0]); err != nil {
		return err
	}
	director, err := net.Dial("unix", controlPath(args[0], args[1]))
	if err != nil {
		return err
	}
	first, _ := strconv.Atoi(args[1]) // the stage wrote it
	p.id = uint32(first)
	methods := rpc.NewServer()
	if err := methods.RegisterName("player", p); err != nil {
		return err
	}
	methods.ServeConn(director)
	return nil
}

func controlPath(dir, id string) string { return filepath.Join(dir, "control"+id) }

// must ends the process for an error that no test allows.
func must(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "actor:", err)
		os.Exit(1)
	}
}

func (p *player) Init(_ None, rank *int) (err error) {
	if p.process, err = volley.Init(forever); err != nil {
		return err
	}
	p.process.OnFailure(func(name volley.Name) { must(fmt.Errorf("%v has been declared failed", name)) })
	*rank = p.process.World().Rank()
	p.id += uint32(*rank)
	return nil
}

func (p *player) Close(None, *None) error { return p.process.Close() }

func (p *player) Stats(_ None, stats *Stats) error {
	all := p.process.Stats()
	if len(all.Servers) > 0 {
		stats.Server = all.Servers[0]
	}
	if len(all.Clients) > 0 {
		stats.Client = all.Clients[0]
	}
	stats.Rounds, stats.FirstCall = int(p.rounds.Load()), time.Duration(p.firstCalled.Load()-p.listened.Load())
	return nil
}

// Stats are those of an actor's server and first client, while they are open.
type Stats struct {
	Server    volley.ServerStats
	Client    volley.ClientStats
	Rounds    int           // that Converse has completed
	FirstCall time.Duration // from the last Listen to the first handler
}

// A cue releases a call's handler at its server, and cancels it at its client.
type cue struct {
	ctx  context.Context
	give context.CancelFunc
}

func (p *player) cue(number int) cue {
	ctx, give := context.WithCancel(forever)
	c, _ := p.cues.LoadOrStore(number, cue{ctx, give})
	return c.(cue)
}

func (p *player) Cue(number int, _ *None) error {
	p.cue(number).give()
	return nil
}

// A Place is where a server and its clients meet.
type Place struct {
	Address  string
	NoSecret bool
}

// Secret is that of every Place that has one.
const Secret = "the secret of a test's service"

func (at Place) options() []service.Option {
	if at.NoSecret {
		return nil
	}
	return []service.Option{service.WithSecret([]byte(Secret))}
}

// within takes 0 for no limit.
func within(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, timeout)
}
