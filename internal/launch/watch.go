package launch

// A Process says where a rank runs. Job.Watch is given one when the rank starts, and another if its
// program turns out to be behind a wrapper.
type Process struct {
	Job, Rank int // spawned jobs count from 1
	Host      string
	Local     bool
	PID       int
	InnerPID  int // of the program behind a wrapper, or zero
}

func (l *launcher) show(r *rank) {
	if l.Watch != nil {
		l.Watch(Process{Job: l.number, Rank: r.number, Host: r.host.Name, Local: r.host.own, PID: r.pid, InnerPID: r.innerPID})
	}
}
