package progress

import (
	"time"

	"github.com/volley/volley/internal/core"
)

// jobWeight is how many polls a job counts for, so that a long transfer does not keep a P to itself.
const jobWeight = 1024

// Offload is btl.Host's.
func (e *Engine) Offload(job core.Job) { e.jobs.Push(job) }

// runJobs does the jobs of the last poll. With release it lets go of the lock while each runs, and then whoever polls next
// may take those that are left.
func (e *Engine) runJobs(release bool) {
	for e.jobs.Len() > 0 {
		job := e.jobs.Pop()
		if release {
			e.jobWatch.running++
			e.Unlock()
			job.Run()
			e.Lock()
			e.jobWatch.running--
		} else {
			job.Run()
		}
		job.Finish()
		e.untilPause -= jobWeight
	}
}

// A jobWatch notices a job that hangs, as one in the kernel can. Its poller then sees nothing that arrives.
type jobWatch struct {
	running int // without the lock
	work    uint64
	since   time.Duration // when HeldUp first saw that much work
}

// HeldUp reports whether a job is running, and no poll has found work since a call that was at least d ago.
func (e *Engine) HeldUp(d time.Duration) bool {
	w := &e.jobWatch
	if w.running == 0 || w.work != e.work {
		w.work, w.since = e.work, now()
	}
	return w.running > 0 && now()-w.since >= d
}
