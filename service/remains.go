package service

import (
	"sync"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/service/internal/topiclog"
)

// remains are the pages that a closed subscription may still be using: those of its last message, and its cursor. Close cannot
// release them, since another goroutine may have called it. The next call of Next does.
type remains struct {
	message topiclog.Remnant
	cursor  topiclog.CursorPage
}

func (r *remains) release() {
	r.message.Unmap()
	r.cursor.Close()
}

// The collector cannot see whether a message outside Go's heap is referred to. So those of subscriptions that it has found unreachable
// stay, up to these limits.
const mostOrphans, mostOrphanBytes = 1024, 64 << 20

var orphans struct {
	sync.Mutex
	messages core.Queue[topiclog.Remnant]
	bytes    int
}

// orphan is for a subscription on which there can be no further call.
func (r *remains) orphan() {
	r.cursor.Close()
	if r.message == nil {
		return
	}
	orphans.Lock()
	defer orphans.Unlock()
	for orphans.messages.Len() == mostOrphans || orphans.bytes > mostOrphanBytes {
		oldest := orphans.messages.Pop()
		orphans.bytes -= len(oldest)
		oldest.Unmap()
	}
	orphans.messages.Push(r.message)
	orphans.bytes += len(r.message)
}
