package topiclog

import (
	"math"
	"sync/atomic"

	"github.com/volley/volley/internal/sys"
)

// A Cursor is what one reader of a mapped log shares with the writer's process. Nobody else can reach it, and the writer
// trusts nothing in it.
//
//	0          8       16       128        256      260
//	| position | count | wakeAt | released | asleep | watched |
type Cursor struct {
	// The reader stores these two for each message, so the writer seldom looks at them.
	Position atomic.Uint64 // of the first record that it still needs
	Count    atomic.Uint64 // of the messages that it has had or missed
	// WakeAt is set by a writer that sleeps. The reader whose Position reaches that sets it to Never, and says so.
	WakeAt atomic.Uint64
	_      [104]byte

	// Released is a recent Position, for a writer to poll.
	Released atomic.Uint64
	_        [120]byte

	// Asleep is set by a reader that is to be told of the next message. Unless it then finds Watched set, it asks for that.
	Asleep, Watched atomic.Uint32
}

// Never is a WakeAt.
const Never = math.MaxUint64

const cursorSize = 4096

// A CursorPage is one mapping of a Cursor.
type CursorPage []byte

// Cursor is valid until Close.
func (p CursorPage) Cursor() *Cursor { return sys.At[Cursor](p) }

// Close ignores nil.
func (p CursorPage) Close() { sys.Unmap(p) }
