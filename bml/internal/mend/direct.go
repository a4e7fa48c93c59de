package mend

import "github.com/volley/volley/btl"

// A DirectCarrier has a device that reaches the peer's memory.
type DirectCarrier interface {
	btl.Streamer
	btl.Getter
	btl.Granter
	btl.Accessor
}

// A Direct is a Link whose carriers may be DirectCarriers. It passes those methods on to the present one, and declines while
// that lacks them. Nothing that they start is kept: it fails with its carrier, and the client then does it with frames or streams.
type Direct struct{ Streamer }

func (l Direct) present() DirectCarrier {
	if l.current == nil || l.phase >= decided {
		return nil
	}
	return l.current.direct
}

// usable is present once both ends have stopped their older carriers, so that no late write can pass a new one.
func (l Direct) usable() DirectCarrier {
	if !l.flowing || l.phase != open {
		return nil
	}
	return l.present()
}

// Expose implements btl.Getter.
func (l Direct) Expose(key, buf []byte) []byte {
	if c := l.usable(); c != nil {
		return c.Expose(key, buf)
	}
	return key
}

// Conceal implements btl.Getter. The end of an older carrier does that by itself.
func (l Direct) Conceal(key []byte) {
	if c := l.present(); c != nil {
		c.Conceal(key)
	}
}

// Get implements btl.Getter.
func (l Direct) Get(dst, key []byte, done btl.Completion) bool {
	c := l.usable()
	return c != nil && c.Get(dst, key, done)
}

// Grant implements btl.Granter.
func (l Direct) Grant(f *btl.File) []byte {
	if c := l.present(); c != nil {
		return c.Grant(f)
	}
	return nil
}

// Transfer implements btl.Accessor.
func (l Direct) Transfer(t btl.Transfer, done btl.Completion) bool {
	c := l.usable()
	return c != nil && c.Transfer(t, done)
}

// Adapter implements btl.Accessor.
func (l Direct) Adapter() string {
	if c := l.present(); c != nil {
		return c.Adapter()
	}
	return ""
}
