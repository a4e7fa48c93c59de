//go:build verbs && linux && cgo && go1.27

package ibverbs

import "unsafe"

func (c *dataCall) run(verb unsafe.Pointer) int { return c.throughCgo(verb) }
