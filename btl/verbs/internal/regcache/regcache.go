// Package regcache remembers which of a program's buffers are used again, and keeps their registrations.
//
// A registration holds the pages that lay at an address when it was made. Go gives the pages of a dead object back to the system,
// and may put a new object at the same address before any cleanup has run. So each hit is checked with a weak pointer. Memory
// that Go does not manage can be remapped without a sign, and is never cached.
package regcache

import (
	"container/list"
	"runtime"
	"sync/atomic"
	"weak"

	"github.com/volley/volley/internal/sys"
)

const (
	mostWatched    = 1 << 10 // entries without a region
	mostRegistered = 1 << 12
)

// A Region is a pointer to a registration.
type Region interface {
	comparable
	// InUse reports whether a transfer holds it too, so that releasing it would free nothing.
	InUse() bool
	// Release gives up the cache's hold.
	Release()
}

// A Cache is not safe for concurrent use.
type Cache[R Region] struct {
	longest             int
	index               sys.Index[*Entry[R]]
	watched, registered list.List // of entries, with the latest to be used in front
	clock               uint64    // counts uses
	died                *deaths
}

// deaths is all that a cleanup keeps alive.
type deaths struct {
	any  atomic.Bool
	wake func()
}

func (d *deaths) note() {
	d.any.Store(true)
	d.wake()
}

// An Entry is a part of one object that has been used. Buffers that overlap share one.
type Entry[R Region] struct {
	Span   sys.Span
	Region R // of all of Span or a part, or nil

	// These are the caller's, and start again at 0 with each call of Restart.
	Copied      int // bytes
	Registering bool

	object          weak.Pointer[byte]
	global, foreign bool // it is in a global variable; Go does not manage it
	cleanup         runtime.Cleanup
	list            *list.List // nil once it has been dropped
	element         *list.Element
	used, since     uint64 // the clock at its last use, and at the last Restart
}

// New returns a cache whose entries are at most longest bytes. Any goroutine may call wake, to ask for a call of Prune.
func New[R Region](longest int, wake func()) *Cache[R] {
	return &Cache[R]{longest: longest, died: &deaths{wake: wake}}
}

// Use returns the entry that holds b, and makes one if need be. It returns nil if b cannot be cached.
func (c *Cache[R]) Use(b []byte) *Entry[R] {
	if len(b) > c.longest {
		return nil
	}
	c.clock++
	e, _, found := c.index.Find(b)
	if found && (e.foreign || e.isAlive()) {
		e.list.MoveToFront(e.element)
	} else {
		e = c.add(b)
	}
	if e.foreign {
		return nil
	}
	e.used = c.clock
	return e
}

func (e *Entry[R]) isAlive() bool { return e.global || e.object.Value() != nil }

// add takes the place of the entries that overlap b. Those that are alive are of the same object, and so merge with it.
func (c *Cache[R]) add(b []byte) *Entry[R] {
	var none, region R
	e := &Entry[R]{Span: sys.SpanOf(b), since: c.clock}
	// Go keeps a weak pointer until its object dies, so all parts of an object use the one to its start.
	if object := sys.ObjectOf(b); object != nil {
		e.object = weak.Make(object)
	} else {
		e.global = sys.IsGlobal(b)
		e.foreign = !e.global
	}
	for old, found := c.index.FirstIn(e.Span); found; old, found = c.index.FirstIn(e.Span) {
		if union := e.Span.Union(old.Span); old.isAlive() && union.Len() <= c.longest {
			e.Span, e.Copied = union, e.Copied+old.Copied
			if region == none {
				region, old.Region = old.Region, none
			}
		}
		c.drop(old)
	}
	c.index.AddSpan(e.Span, e)
	c.file(e, &c.watched)
	if region != none {
		c.Keep(e, region, b)
	}
	if c.watched.Len() > mostWatched {
		c.drop(c.watched.Back().Value.(*Entry[R]))
	}
	return e
}

func (c *Cache[R]) file(e *Entry[R], into *list.List) {
	if e.list != nil {
		e.list.Remove(e.element)
	}
	e.list, e.element = into, into.PushFront(e)
}

// Keep gives the cache a hold on a region of e's object, in which b lies. If e has been dropped, that is released at once.
func (c *Cache[R]) Keep(e *Entry[R], region R, b []byte) {
	var none R
	switch {
	case e.list == nil:
		region.Release()
		return
	case e.Region != none:
		e.Region.Release()
	default:
		e.cleanup = runtime.AddCleanup(&b[0], (*deaths).note, c.died)
	}
	e.Region = region
	c.file(e, &c.registered)
}

// Restart begins a new count of e's use.
func (c *Cache[R]) Restart(e *Entry[R]) { e.Copied, e.Registering, e.since = 0, false, c.clock }

// MakeRoom releases regions for e's sake until fits, and returns false if that is not enough. It takes only those that have not
// been used since e's count began. Otherwise buffers that are used in turn, and do not all fit, would each push out the next.
func (c *Cache[R]) MakeRoom(e *Entry[R], fits func() bool) bool {
	for at := c.registered.Back(); !fits() || c.registered.Len() >= mostRegistered; {
		if at == nil || at.Value.(*Entry[R]).used >= e.since {
			return false
		}
		old := at.Value.(*Entry[R])
		at = at.Prev()
		if !old.Region.InUse() {
			c.drop(old)
		}
	}
	return true
}

// Prune releases the regions of dead objects.
func (c *Cache[R]) Prune() {
	if c.died.any.Load() {
		c.died.any.Store(false)
		c.dropIf(func(e *Entry[R]) bool { return !e.isAlive() })
	}
}

// Clear releases all regions.
func (c *Cache[R]) Clear() { c.dropIf(func(*Entry[R]) bool { return true }) }

func (c *Cache[R]) dropIf(chosen func(*Entry[R]) bool) {
	for at := c.registered.Front(); at != nil; {
		e := at.Value.(*Entry[R])
		at = at.Next()
		if chosen(e) {
			c.drop(e)
		}
	}
}

func (c *Cache[R]) drop(e *Entry[R]) {
	var none R
	c.index.RemoveSpan(e.Span)
	e.list.Remove(e.element)
	e.cleanup.Stop()
	if e.Region != none {
		e.Region.Release()
	}
	e.list, e.Region = nil, none
}
