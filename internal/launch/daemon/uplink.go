package daemon

import (
	"maps"
	"sync"

	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/pmi"
)

// An uplink is the PMI server's way to the launcher. A value is fetched when a rank first asks for
// it, and once for all the host's ranks.
type uplink struct {
	launcher *control.Channel
	pinger   *pinger

	mu      sync.Mutex
	fetches map[string]*fetch
}

type fetch struct {
	answered chan struct{}
	value    *control.Value // nil until then
}

func newUplink(launcher *control.Channel, pinger *pinger) *uplink {
	return &uplink{launcher: launcher, pinger: pinger, fetches: map[string]*fetch{}}
}

func (u *uplink) Enter(rank int, puts map[string]string) (complete bool) {
	u.launcher.Send(control.Entered{Rank: rank, Puts: puts})
	return false
}

func (u *uplink) Leave(rank int, joined bool) {
	u.pinger.forget(rank)
	u.launcher.Send(control.Left{Rank: rank, Joined: joined})
}

func (u *uplink) HandleNote(rank int, note pmi.Note) {
	if note.Verb == pmi.VerbAlive {
		u.pinger.answered(rank, note.Words)
	} else {
		u.launcher.Send(control.Note{Rank: rank, Note: note})
	}
}

func (u *uplink) Closed(rank int) { u.launcher.Send(control.Closed{Rank: rank}) }

func (u *uplink) Fetch(key string) (value string, found bool) {
	u.mu.Lock()
	f := u.fetches[key]
	if f == nil {
		f = &fetch{answered: make(chan struct{})}
		u.fetches[key] = f
		u.launcher.Send(control.Fetch{Key: key})
	}
	u.mu.Unlock()
	<-f.answered
	return f.value.Text, f.value.Found
}

// answer keeps only what was found, so that the cache is no larger than the store.
func (u *uplink) answer(value control.Value) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if f := u.fetches[value.Key]; f != nil && f.value == nil {
		f.value = &value
		close(f.answered)
		if !value.Found {
			delete(u.fetches, value.Key)
		}
	}
}

// forget drops what a barrier may have changed.
func (u *uplink) forget() {
	u.mu.Lock()
	defer u.mu.Unlock()
	maps.DeleteFunc(u.fetches, func(_ string, f *fetch) bool { return f.value != nil })
}
