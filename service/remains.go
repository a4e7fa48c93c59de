package service

import (
	"runtime"
	"slices"
	"sync"
	"weak"

	"github.com/volley/volley/service/internal/topiclog"
)

// remains are the pages that a closed subscription may still be using: those of its last message, and its cursor. Close cannot
// release them, since another goroutine may have called it. The next call of Next does.
//
// If there is none, the collector can tell that the Subscription is unreachable, but not that the message is. So the newest stay even then.
type remains struct {
	owner   weak.Pointer[Subscription]
	message topiclog.Remnant
	cursor  topiclog.CursorPage // nil once they are released
}

// A load counts remains, and the bytes of their messages.
type load struct{ count, bytes int }

func (l *load) add(r *remains) { l.count, l.bytes = l.count+1, l.bytes+len(r.message) }

// isFull says both how many of the newest stay, and how many more call for a sweep.
func (l *load) isFull() bool { return l.count >= 1024 || l.bytes >= 64<<20 }

// kept has those of all Processes, since they share the limit on mappings. Its lock comes after any engine's, and guards their fields.
var kept struct {
	sync.Mutex
	all   []*remains // in the order of closing
	added load       // since the last sweep
}

func (r *remains) keep() {
	kept.Lock()
	defer kept.Unlock()
	kept.all = append(kept.all, r)
	kept.added.add(r)
}

func (r *remains) release() {
	kept.Lock()
	defer kept.Unlock()
	if i := slices.Index(kept.all, r); i >= 0 {
		kept.all = slices.Delete(kept.all, i, i+1)
		kept.added = load{max(kept.added.count-1, 0), max(kept.added.bytes-len(r.message), 0)}
		r.unmap()
	}
}

func (r *remains) unmap() {
	r.message.Unmap()
	r.cursor.Close()
	r.message, r.cursor = nil, nil
}

// sweepRemains needs no lock. It runs the collector now and then, which memory outside the heap would never prompt.
func sweepRemains() {
	kept.Lock()
	due := kept.added.isFull()
	if due {
		kept.added = load{}
	}
	kept.Unlock()
	if !due {
		return
	}
	runtime.GC()
	kept.Lock()
	defer kept.Unlock()
	var newer load
	for _, r := range slices.Backward(kept.all) {
		if newer.isFull() && r.owner.Value() == nil {
			r.unmap()
		}
		newer.add(r)
	}
	kept.all = slices.DeleteFunc(kept.all, func(r *remains) bool { return r.cursor == nil })
}
