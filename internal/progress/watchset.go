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

// replace takes other descriptors, and leaves the set disabled.
func (w *watchSet) replace(descriptors []int) {
	for _, fd := range w.descriptors {
		w.set.Forget(fd)
	}
	w.descriptors, w.enabled = descriptors, false
}

// enable returns false if the kernel refuses; the caller then has to poll.
func (w *watchSet) enable() bool {
	for i := 0; !w.enabled && i < len(w.descriptors); i++ {
		if w.set.Watch(w.descriptors[i], fdset.Read) != nil {
			return false
		}
	}
	w.enabled = true
	return true
}

func (w *watchSet) disable() {
	for i := 0; w.enabled && i < len(w.descriptors); i++ {
		_ = w.set.Watch(w.descriptors[i], fdset.Muted) // else it only wakes the background goroutine in vain
	}
	w.enabled = false
}

func (w *watchSet) close() {
	w.Close()
	_ = w.set.Close()
}
