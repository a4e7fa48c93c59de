package hostfile

import (
	"cmp"
	"net/netip"
	"strings"
)

// An Index finds a host of a list by its name, with or without its domain.
type Index struct {
	byKey, byShortName map[string]Entry // the zero Entry for a short name that several hosts have
}

// NewIndex indexes entries. It adds up the slots of a host's mentions.
func NewIndex(entries []Entry) Index {
	x := Index{map[string]Entry{}, map[string]Entry{}}
	for _, e := range entries {
		if sum, known := x.byKey[Key(e.Name)]; known {
			e = sum.plus(e)
		}
		x.byKey[Key(e.Name)] = e
	}
	for key, e := range x.byKey {
		if _, taken := x.byShortName[shortName(key)]; taken {
			e = Entry{}
		}
		x.byShortName[shortName(key)] = e
	}
	return x
}

// plus adds a later mention of the same host. Without a limit on either, the sum has none.
func (e Entry) plus(later Entry) Entry {
	e.User = cmp.Or(e.User, later.User)
	e.Slots += later.Slots
	if e.MaxSlots == 0 || later.MaxSlots == 0 {
		e.MaxSlots = 0
	} else {
		e.MaxSlots += later.MaxSlots
	}
	return e
}

// Find returns the host that name stands for. Two names with different domains are different hosts.
func (x Index) Find(name string) (e Entry, found bool) {
	key := Key(name)
	for _, e := range []Entry{x.byKey[key], x.byKey[shortName(key)], x.byShortName[key]} {
		if e.Name != "" {
			return e, true
		}
	}
	return Entry{}, false
}

func shortName(name string) string {
	if _, err := netip.ParseAddr(name); err == nil {
		return name
	}
	short, _, _ := strings.Cut(name, ".")
	return short
}
