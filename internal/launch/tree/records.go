package tree

import (
	"maps"

	"github.com/volley/volley/internal/launch/control"
)

// A recordCache answers a subtree's fetches. It has what the subtree put before the last barrier, and what has come down since.
type recordCache struct {
	values   map[string]string
	next     map[string]string // put since that barrier
	released uint64            // the order that ended it
	waiting  map[string][]*outlet
}

func newRecordCache() *recordCache {
	return &recordCache{values: map[string]string{}, next: map[string]string{}, waiting: map[string][]*outlet{}}
}

// note keeps the puts of a report that passes, unless it is repeated from an earlier barrier.
func (c *recordCache) note(r report) {
	if m, entered := r.Message.(control.Entered); entered && r.Seen >= c.released {
		maps.Copy(c.next, m.Puts)
	}
}

// release forgets all that a barrier may have changed.
func (c *recordCache) release(seq uint64) {
	c.values, c.next, c.released = c.next, map[string]string{}, seq
}

// fetch answers now or in answer. It reports whether the parent must be asked.
func (c *recordCache) fetch(key string, to *outlet) (ask bool) {
	if text, found := c.values[key]; found {
		to.send(control.Value{Key: key, Text: text, Found: true})
		return false
	}
	c.waiting[key] = append(c.waiting[key], to)
	return len(c.waiting[key]) == 1
}

// answer keeps only what was found, so that the cache is no larger than the store.
func (c *recordCache) answer(value control.Value) {
	if value.Found {
		c.values[value.Key] = value.Text
	}
	for _, to := range c.waiting[value.Key] {
		to.send(value)
	}
	delete(c.waiting, value.Key)
}
