package progress

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/testenv"
)

// lazyEngine returns an engine whose owners have claimed enough tasks in a row. It has no background goroutine.
func lazyEngine(t *testing.T) *Engine {
	e := &Engine{}
	e.Lock()
	defer e.Unlock()
	for range lazyAfter {
		task := &Task{}
		e.InitTask(task, func() { assert.Fail(t, "a task that was claimed has run") })
		e.Defer(task, false)
		require.True(t, task.launched)
		require.True(t, e.Claim(task))
		require.False(t, e.Claim(task))
	}
	return e
}

func awaitRun(t *testing.T, ran <-chan struct{}) {
	t.Helper()
	select {
	case <-ran:
	case <-testenv.Watchdog(t).Done():
		require.Fail(t, "the task has not run")
	}
}

func TestWhenAListedTaskGetsAGoroutine(t *testing.T) {
	for name, c := range map[string]struct {
		launch    func(*Engine, *Task)
		staysLazy bool
	}{
		"somebody waits":     {func(e *Engine, _ *Task) { e.LaunchDeferred() }, true},
		"its owner has gone": {func(e *Engine, _ *Task) { e.launchDeferred(true) }, false},
		"it is long":         {func(e *Engine, task *Task) { e.Defer(task, true) }, false},
		"no look is due":     {func(e *Engine, task *Task) { e.armed = true; e.Defer(task, false) }, false},
		"the engine stopped": {func(e *Engine, task *Task) { e.stopped = true; e.Defer(task, false) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			e, task, ran := lazyEngine(t), &Task{}, make(chan struct{})
			e.InitTask(task, func() { close(ran) })
			e.Lock()
			for range 3 {
				e.Defer(task, false)
				assert.True(t, e.Claim(task))
			}
			e.Defer(task, false)
			assert.False(t, task.launched)
			assert.Len(t, e.deferred, 1)
			c.launch(e, task)
			e.Unlock()

			awaitRun(t, ran)
			e.Lock()
			defer e.Unlock()
			assert.False(t, e.Claim(task))
			assert.Equal(t, c.staysLazy, e.claims.lazy())
		})
	}
}

func TestAListedTaskRunsWithNoFurtherCall(t *testing.T) {
	e := newMailbox(t).engine
	task, ran := &Task{}, make(chan struct{})
	e.InitTask(task, func() { close(ran) })
	e.Lock()
	e.disarm()
	e.claims.inRow = lazyAfter
	e.Defer(task, false)
	assert.False(t, task.launched)
	e.Unlock()
	awaitRun(t, ran)
}

func TestAProgramThatSometimesOverlapsIsLateOnlyAtFirst(t *testing.T) {
	var c claims
	late := 0
	for range 100 {
		c.inRow += 200
		if c.lazy() {
			late++
		}
		c.left()
	}
	assert.Equal(t, 2, late)
	c.inRow = mostLazyAfter
	assert.True(t, c.lazy())
}
