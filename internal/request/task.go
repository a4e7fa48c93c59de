package request

import (
	"context"

	"github.com/volley/volley/internal/progress"
	"github.com/volley/volley/internal/sys"
)

// A Compound is the Owner of an operation that is made of others, and needs a goroutine to get from one to the next. That is the
// goroutine that waits for it or tests it, or else one of its own. So a program's callback never holds up an unrelated call.
type Compound interface {
	Owner
	// Advance goes on until the operation has finished, or would have to wait past the end of ctx. It waits with [Handle.Await].
	// It is called without the lock, by one goroutine at a time. err may be a [Panic].
	Advance(ctx context.Context) (finished bool, err error)
	// Finishing is called with the lock held, after the last Advance.
	Finishing()
}

// A Panic is the error of an operation whose callback has panicked. The call that collects it panics with Value.
type Panic struct{ Value any }

func (*Panic) Error() string { return "a callback has panicked" }

// raise returns the error of an operation that has been collected, unless it is a Panic.
func raise(err error) error {
	if p, ok := err.(*Panic); ok { //nolint:errorlint // it is never wrapped
		panic(p.Value)
	}
	return err
}

// A Task is an Op whose Owner is a Compound.
type Task struct {
	Op
	task  progress.Task
	owner Compound
	long  bool
}

// Init binds a new Task.
func (t *Task) Init(engine *progress.Engine, owner Compound) {
	t.Op.Init(engine, owner)
	t.Op.task, t.owner = t, owner
	engine.InitTask(&t.task, func() { t.run(context.Background()) })
}

// Start has the operation go on without further calls. long says that it takes much longer than starting a goroutine does.
func (t *Task) Start(long bool) {
	t.long = long
	t.engine.Defer(&t.task, long)
}

// Run is for an operation that is not ready to Start. It carries the whole of it out, and takes the lock.
func (t *Task) Run() {
	t.engine.Lock()
	defer t.engine.Unlock()
	t.run(context.Background())
}

// runIfFree advances the operation in the caller's goroutine, unless another is doing that. It releases the lock meanwhile.
func (t *Task) runIfFree(ctx context.Context) (ran bool) {
	ran = t.engine.Claim(&t.task)
	if ran {
		t.run(ctx)
	}
	return ran
}

func (t *Task) run(ctx context.Context) {
	var finished bool
	var err error
	t.engine.Unlock()
	defer func() { // which also covers a callback that calls runtime.Goexit
		t.engine.Lock()
		if !finished {
			t.engine.Defer(&t.task, t.long)
			return
		}
		t.owner.Finishing()
		t.Finish(err)
	}()
	finished, err = t.owner.Advance(ctx)
}

// test makes what progress needs no waiting. The task's own goroutine may need the caller's P for that.
func (t *Task) test() {
	if !t.runIfFree(NoWait) {
		t.engine.Unlock()
		sys.YieldLocally()
		t.engine.Lock()
	}
}

// NoWait is the context with which Await is Test.
var NoWait context.Context = &pollLimit{}
