package progress

// A Task is work that needs a goroutine to go on, such as a non-blocking collective. While its owner does other things, it gets
// one of its own. To start that costs more than a short task does, and is wasted on an owner that comes straight back. So after
// enough of those in a row, a short task is only listed. It gets its goroutine when anybody has to wait, and at the latest
// at the background goroutine's next look.
type Task struct {
	attend   func()
	free     bool // no goroutine is running it
	listed   bool // in Engine.deferred
	launched bool // a goroutine is on its way
	left     bool // and was started because the owner may have gone
}

// lazyAfter is how many tasks in a row their owners must claim, for the next to be only listed. Each time that this has made one
// late, it takes four times as many, up to mostLazyAfter.
const lazyAfter, mostLazyAfter = 16, 1024

// claims decides whether tasks are only listed.
type claims struct{ inRow, lateOnes int }

func (c *claims) needed() int { return lazyAfter << (2 * c.lateOnes) }

func (c *claims) lazy() bool { return c.inRow >= c.needed() }

// left counts a task whose owner did not come back for it.
func (c *claims) left() {
	if c.lazy() && c.needed() < mostLazyAfter {
		c.lateOnes++
	}
	c.inRow = 0
}

// InitTask sets what a goroutine of the task's own does with it. run is called with the lock held, as after Claim.
func (e *Engine) InitTask(t *Task, run func()) {
	t.attend = func() {
		e.Lock()
		defer e.Unlock()
		if t.left {
			e.claims.left()
		}
		free := t.free
		t.free, t.launched, t.left = false, false, false
		if free {
			run()
		}
	}
}

// Defer sees that a task is soon run, unless it is claimed first. A long one is worth a goroutine in any case.
func (e *Engine) Defer(t *Task, long bool) {
	t.free = true
	switch {
	case long || !e.claims.lazy() || e.armed || e.stopped:
		t.launch(true)
	case !t.listed:
		t.listed, e.deferred = true, append(e.deferred, t)
	}
}

// Claim reports whether the caller may run a task. It then finishes the task, or calls Defer again.
func (e *Engine) Claim(t *Task) bool {
	if !t.free {
		return false
	}
	t.free, t.left = false, false
	e.claims.inRow = min(e.claims.inRow+1, mostLazyAfter)
	return true
}

// LaunchDeferred is for a caller that is about to wait for what a task may be holding up.
func (e *Engine) LaunchDeferred() {
	if len(e.deferred) > 0 {
		e.launchDeferred(false)
	}
}

func (e *Engine) launchDeferred(left bool) {
	for _, t := range e.deferred {
		t.listed = false
		if t.free {
			t.launch(left)
			e.Readied()
		}
	}
	clear(e.deferred)
	e.deferred = e.deferred[:0]
}

func (t *Task) launch(left bool) {
	if !t.launched {
		t.launched, t.left = true, left
		go t.attend()
	}
}
