package stuck

import (
	"fmt"
	"slices"

	"github.com/volley/volley/internal/core"
)

// World is the name of the communicator whose ranks are the job's.
const World = "World"

// items describes the pending operations. It keeps three lists, so that many of one kind do not hide the others.
func (r Rank) items() []string {
	var sends, receives, held list[core.Item]
	lists := [...]*list[core.Item]{core.PendingSend: &sends, core.PendingRecv: &receives, core.PendingProbe: &receives, core.HeldMessage: &held}
	r.Inspect(func(item core.Item) { lists[item.Kind].add(item) })
	return slices.Concat(receives.lines(r.describe, "receives"), sends.lines(r.describe, "sends"), held.lines(r.describe, "unmatched messages"))
}

var (
	verbs = [...]string{
		core.PendingSend: "waits to send to", core.PendingRecv: "waits to receive from", core.PendingProbe: "waits in a probe of",
		core.HeldMessage: "holds an unmatched message from",
	}
	stages = [...]string{core.Connecting: ": it is connecting", core.Queued: ": the link is full", core.Moving: ": the data is on its way"}
)

func (r Rank) describe(item core.Item) string {
	comm, users := r.Context(item.Context)
	text := verbs[item.Kind] + " " + r.peer(item, comm)
	switch {
	case !users: // its tag is a digest
		comm = "a collective on " + comm
	case item.Tag == core.AnyTag:
		text += ", any tag"
	default:
		text += fmt.Sprint(", tag ", item.Tag)
	}
	if item.Kind == core.PendingSend || item.Kind == core.HeldMessage || item.Stage == core.Moving {
		text += fmt.Sprintf(", %d bytes", item.Len)
	}
	return text + ", in " + comm + stages[item.Stage]
}

func (r Rank) peer(item core.Item, comm string) string {
	name := fmt.Sprint("world rank ", item.Peer.Rank)
	if item.Peer.Job != r.Self.Job {
		name = fmt.Sprintf("%v of another job", item.Peer)
	}
	switch {
	case item.Rank == core.AnySource:
		return "any rank"
	case item.Rank == core.ProcNull:
		return name
	case comm == World:
		return fmt.Sprint("rank ", item.Rank)
	}
	return fmt.Sprintf("rank %d (%s)", item.Rank, name)
}
