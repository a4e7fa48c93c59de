package progress

import "github.com/volley/volley/internal/sys/fdset"

// A watchSet is where the background goroutine sleeps. While it is enabled, the transports' descriptors
// wake it. While it is not, they cost nothing, not even a wake-up of Go's poller.
type watchSet struct {
	*fdset.Waiter
	set         *fdset.Set
	descriptors []int
	enabled     bool
}

func newWatchSet() (*watchSet, error) {
	set, err := fdset.New()
	if err != nil {
		return nil, err
	}
	s, err := fdset.NewWaiter(set)
	if err != nil {
		_ = set.Close()
		return nil, err
	}
	return &watchSet{Waiter: s, set: set}, nil
}

// enable returns false if the kernel refuses; the caller then has to poll.
func (w *watchSet) enable() bool { return w.enabled || w.watch(fdset.Read) }

func (w *watchSet) disable() {
	if w.enabled {
		w.watch(0)
	}
}

func (w *watchSet) watch(interest fdset.Interest) (ok bool) {
	ok = true
	for _, fd := range w.descriptors {
		ok = w.set.Watch(fd, interest) == nil && ok
	}
	w.enabled = interest != 0
	return ok
}

func (w *watchSet) close() {
	w.Close()
	_ = w.set.Close()
}
