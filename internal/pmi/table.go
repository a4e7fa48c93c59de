package pmi

import (
	"bytes"
	"sync"
)

// At the end of a barrier, volley's launcher passes its ranks a table of the values that were put on their host. They all
// map the same read-only file, and so read those values without a request. A rank that gets no table asks as usual.
//
// A table has a line for each key, in the keys' order: the key, a space, and the value.

// SecretKey ends the key of a value that no table holds. While a file is open, any process of the same user can open it
// too, through /proc, even where Yama keeps that process out of the holder's memory.
const SecretKey = "secret"

// A table is a rank's mapping of that file. It is safe for concurrent use.
type table struct {
	mu   sync.Mutex
	text []byte // nil if there is none
}

// replace takes over a mapping, which may be nil.
func (t *table) replace(text []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	unmapTable(t.text)
	t.text = text
}

// lookup is a binary search.
func (t *table) lookup(key string) (value string, found bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for text := t.text; len(text) > 0; {
		start := bytes.LastIndexByte(text[:len(text)/2], '\n') + 1
		line, after, _ := bytes.Cut(text[start:], []byte("\n"))
		switch k, v, whole := bytes.Cut(line, []byte(" ")); {
		case string(k) == key:
			return string(v), whole
		case string(k) < key:
			text = after
		default:
			text = text[:start]
		}
	}
	return "", false
}
