// Package tree carries the messages between a launcher and its daemons through a tree of hosts, so that the launcher
// talks to only a few.
//
// Each host has a router, which is its daemon's parent process. A router listens under TLS, and its parent in the tree
// dials it. The [Root], in the launcher, alone decides the tree's shape:
//
//	Root ── router ── router ── daemon
//	          │  └─── router ── daemon
//	        daemon
//
// Orders go down, and are numbered in one sequence. Reports go up, and each router numbers its own. The two ends keep
// what they have sent until the other has acknowledged it, and the routers between keep nothing that matters. So a
// subtree can be attached to another parent at any time: it is sent the orders that it may have missed, repeats its
// reports, and both ends drop what they have had before.
//
// Records are not numbered. A router answers a Fetch if it can, and otherwise asks its parent.
package tree

import (
	"time"

	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/registry"
	"github.com/volley/volley/internal/secure"
)

func init() {
	control.Register(map[string]control.Message{
		"setup": setup{}, "order": order{}, "resend": resend{}, "farewell": farewell(0), "reports": reports{},
		"attach": attach{}, "detach": detach{}, "resize": resize{}, "end daemon": endDaemon{}, "ack": ack{},
		"joined": joined{}, "silent": silent{}, "broken": broken{}, "stalled": stalled(0), "daemon ended": daemonEnded(""),
	})
}

// A HostID is a host's place in the list that the Root was given.
type HostID int

const everyHost HostID = -1

// A node describes a host to its parent. A subtree is a list of them, in which each is followed by its descendants.
type node struct {
	Host        HostID
	Descendants int
	Epoch       int // counts the host's attachments
	Login       string
	Contact     *contact // nil if the router is yet to be started
	Part        control.Part
}

// settings are the same throughout a tree.
type settings struct {
	Seed       *secure.Seed // of the key with which parents dial
	Ticket     ticket
	Agent      []string
	Path       string        // of volley on the launcher's host
	Timeout    time.Duration // the parameter failure_timeout
	LoginLimit time.Duration // for a router to start a child
	Window     int
	Flat       bool // every host is the launcher's child, so no router needs to go on listening
}

// silenceLimit is the silence after which a router's children are attached elsewhere.
func (s settings) silenceLimit() time.Duration { return max(s.Timeout, time.Second) }

// What a parent sends its child, besides a control.Value.
type (
	// setup is the first message of a link.
	setup struct {
		Settings settings
		Subtree  []node
		Top      bool // the parent is the launcher
	}

	order struct {
		Seq     uint64
		To      HostID
		Message control.Message
	}

	// resend has every router of the subtree repeat its reports.
	resend struct{}

	// A farewell is the last message of a link, and says why it ends.
	farewell int
)

const (
	moved     farewell = iota // another parent will call
	dismissed                 // the host is given up, and its children are moved
	jobEnded                  // for the whole subtree
)

// What a child sends its parent, besides a control.Fetch.
type (
	reports []report

	report struct {
		From    HostID
		Seq     uint64
		Seen    uint64 // the last order that the router had taken
		Message control.Message
	}
)

// The orders that are for a router, and not its daemon.
type (
	// attach makes a link to the first host of a subtree.
	attach struct {
		Subtree []node
		Backlog []order // those that it may have missed
	}

	// detach ends a link.
	detach struct {
		Host HostID
		Why  farewell
	}

	// resize tells one of the launcher's children how large its subtree now is.
	resize struct{ Hosts, Ranks int }

	// endDaemon gives up the host's ranks. Its router goes on.
	endDaemon struct{}

	// An ack is for the router's reports up to Seq. As a report, it only carries Seen.
	ack struct{ Seq uint64 }
)

// A linkID names one attachment of a host.
type linkID struct {
	Host  HostID
	Epoch int
}

// The reports that are a router's own.
type (
	joined struct {
		Link      linkID
		Contact   contact
		OverAgent bool // the child could not be dialled, so the link is the agent's input and output
	}

	// silent is repeated for as long as a child does not answer. When it does again, one has a Length of 0.
	silent struct {
		Link   linkID
		Length time.Duration
	}

	// broken says that a link has ended, or could not be made.
	broken struct {
		Link  linkID
		Why   string
		Reset bool // it was the connection that failed, so another may work
	}

	// stalled is repeated for as long as the router's own daemon is silent.
	stalled time.Duration

	// daemonEnded says why the router's daemon has exited early.
	daemonEnded string
)

// ackWeight is about how many bytes of messages are kept before they are acknowledged. A quiet host never gets so far.
const ackWeight = 256 << 10

func weight(m control.Message) int {
	size := 64
	switch m := m.(type) {
	case control.Data:
		size += len(m.Bytes)
	case registry.Message:
		size += len(m.Key) + len(m.Value)
	case control.Note:
		for _, word := range m.Note.Words {
			size += len(word)
		}
	case control.Entered:
		for key, value := range m.Puts {
			size += len(key) + len(value)
		}
	}
	return size
}
