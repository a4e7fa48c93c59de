package progress

import "github.com/volley/volley/internal/sys/fdset"

// A gate is where the background goroutine sleeps. While it is open, the transports' descriptors
// wake it. While it is shut they cost nothing, not even a wake-up of Go's poller.
type gate struct {
	*fdset.Waiter
	set         *fdset.Set
	descriptors []int
	isOpen      bool
}

func newGate() (*gate, error) {
	set, err := fdset.New()
	if err != nil {
		return nil, err
	}
	s, err := fdset.NewWaiter(set)
	if err != nil {
		_ = set.Close()
		return nil, err
	}
	return &gate{Waiter: s, set: set}, nil
}

// open returns false if the kernel refuses; the caller then has to poll.
func (g *gate) open() bool { return g.isOpen || g.watch(fdset.Read) }

func (g *gate) shut() {
	if g.isOpen {
		g.watch(0)
	}
}

func (g *gate) watch(interest fdset.Interest) (ok bool) {
	ok = true
	for _, fd := range g.descriptors {
		ok = g.set.Watch(fd, interest) == nil && ok
	}
	g.isOpen = interest != 0
	return ok
}

func (g *gate) close() {
	g.Close()
	_ = g.set.Close()
}
