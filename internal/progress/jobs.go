package progress

import "github.com/volley/volley/internal/core"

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
			e.Unlock()
			job.Run()
			e.Lock()
		} else {
			job.Run()
		}
		job.Finish()
		e.untilPause -= jobWeight
	}
}
