// Package mapping reads PMI_process_mapping, in which a launcher says which host each rank is on.
//
//	mapping = "(vector," list ")"
//	list    = item *("," item)
//	item    = host                               one rank
//	        / "(" host "," hosts "," ranks ")"   that many ranks on each of consecutive hosts
//	        / "[" list "]x" count                a repetition
//
// Ranks are dealt out in order. A list that is shorter than the job starts again, and the rest of
// a longer one is unused.
package mapping

import (
	"math"
	"strconv"
	"strings"
)

// Key is the name under which launchers give the mapping.
const Key = "PMI_process_mapping"

// OneHost reports whether text puts all of a job's ranks on one host. Text that is no mapping,
// such as the empty one that stands for "unknown", does not.
func OneHost(text string, size int) bool {
	p := parser{rest: text}
	p.expect("(vector,")
	all := p.list()
	p.expect(")")
	return !p.failed && p.rest == "" && (!all.moves || all.ranks >= int64(size))
}

// A prefix describes how a sequence of hosts begins. The sequence is never expanded, so large counts cost nothing.
type prefix struct {
	host  int64
	ranks int64 // on host, before any other; it stops counting at the largest size of a job
	moves bool  // another host follows
}

func (o prefix) then(next prefix) prefix {
	if o.moves || o.host != next.host {
		return prefix{o.host, o.ranks, true}
	}
	return prefix{o.host, min(o.ranks+next.ranks, math.MaxInt32), next.moves}
}

func (o prefix) times(count int64) prefix {
	if !o.moves {
		o.ranks = min(o.ranks*count, math.MaxInt32)
	}
	return o
}

type parser struct {
	rest   string
	failed bool
}

func (p *parser) list() prefix {
	all := p.item()
	for p.accept(",") {
		all = all.then(p.item())
	}
	return all
}

func (p *parser) item() prefix {
	switch {
	case p.accept("("):
		host := p.number(0)
		p.expect(",")
		hosts := p.number(1)
		p.expect(",")
		ranks := p.number(1)
		p.expect(")")
		return prefix{host, ranks, hosts > 1}
	case p.accept("["):
		repeated := p.list()
		p.expect("]x")
		return repeated.times(p.number(1))
	}
	return prefix{host: p.number(0), ranks: 1}
}

func (p *parser) number(least int64) int64 {
	rest := strings.TrimLeft(p.rest, "0123456789")
	n, err := strconv.ParseInt(p.rest[:len(p.rest)-len(rest)], 10, 32)
	p.rest, p.failed = rest, p.failed || err != nil || n < least
	return n
}

func (p *parser) accept(token string) (found bool) {
	p.rest, found = strings.CutPrefix(p.rest, token)
	return found
}

func (p *parser) expect(token string) { p.failed = !p.accept(token) || p.failed }
