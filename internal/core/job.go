package core

// A Job is btl.Job.
type Job interface {
	Run()
	Finish()
}
