//go:build verbs && linux && cgo && !go1.27

package ibverbs

import "unsafe"

// A cgo call tells the scheduler that it may block, so a goroutine that polls through cgo keeps losing its P. asmcgocall only
// changes stacks. It is no public API, so this file is for the versions of Go with which it has been tested.
//
//go:linkname asmcgocall runtime.asmcgocall
//go:noescape
func asmcgocall(fn, arg unsafe.Pointer) int32

func (c *dataCall) run(verb unsafe.Pointer) int { return int(asmcgocall(verb, unsafe.Pointer(c))) }
