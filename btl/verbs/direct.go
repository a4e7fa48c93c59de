//go:build verbs && linux && cgo

package verbs

import (
	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/verbs/internal/wire"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/sys"
)

// This file has the ways in which a peer's adapter reaches this process's memory by itself: windows, and the buffers of messages.

// Grant implements btl.Granter.
func (l *link) Grant(f *btl.File) []byte {
	r, _, found := l.device.persistent[btl.ForWindow].Find(f.Bytes[:1])
	if !found {
		return nil
	}
	return wire.Key{Epoch: l.epoch, RemoteKey: r.RemoteKey, Address: uint64(r.span.Start)}.Append(nil)
}

// Adapter implements btl.Accessor.
func (l *link) Adapter() string {
	if !l.device.attr.Atomics {
		return ""
	}
	return l.device.name
}

// Transfer implements btl.Accessor.
func (l *link) Transfer(t btl.Transfer, done btl.Completion) bool {
	key, ok := l.parseKey(t.Key)
	if !ok || l.state != open {
		return false
	}
	key.Address += uint64(t.Offset)
	t.Key = nil
	l.queueTransfer(t, key, done)
	l.poller.schedule(l)
	return true
}

func (l *link) parseKey(b []byte) (key wire.Key, ok bool) {
	key, ok = wire.ParseKey(b)
	return key, ok && key.Epoch == l.epoch
}

// Expose implements btl.Getter. It takes only a buffer that is registered already. Others go as streams, which may register them.
func (l *link) Expose(key, buf []byte) []byte {
	if l.state != open {
		return key
	}
	r, _ := l.device.find(buf, true)
	if r == nil {
		return key
	}
	return wire.Key{Epoch: l.epoch, RemoteKey: r.RemoteKey, Address: uint64(sys.Address(buf)), Exposure: l.exposed.Add(r.hold())}.Append(key)
}

// Conceal implements btl.Getter.
func (l *link) Conceal(b []byte) {
	key, ok := l.parseKey(b)
	if r, exposed := l.exposed.Get(key.Exposure); ok && exposed {
		l.exposed.Remove(key.Exposure)
		r.Release()
	}
}

// concealAll needs the queue pair to have stopped.
func (l *link) concealAll() {
	for r := range l.exposed.All() {
		r.Release()
	}
	l.exposed = core.Slots[*region]{}
}

// Get implements btl.Getter.
func (l *link) Get(dst, key []byte, done btl.Completion) bool {
	return l.Transfer(btl.Transfer{Verb: btl.Get, Key: key, Buf: dst}, done)
}
