//go:build (ofi || ucx) && linux

package dl

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdlib.h>
*/
import "C"

import (
	"errors"
	"runtime"
	"unsafe"
)

// A Library is a loaded library. It is never unloaded, since it may have started threads.
type Library struct{ handle unsafe.Pointer }

// Open loads a library under Guard. Its symbols are not offered to other libraries.
func Open(soname string) (library Library, err error) {
	name := C.CString(soname)
	defer C.free(unsafe.Pointer(name))
	Guard(func() {
		if library.handle = C.dlopen(name, C.RTLD_NOW|C.RTLD_LOCAL); library.handle == nil {
			err = lastError()
		}
	})
	return library, err
}

// Symbol returns the address of a function or variable of the library, or of one that it needs.
func (l Library) Symbol(symbol string) (unsafe.Pointer, error) {
	name := C.CString(symbol)
	defer C.free(unsafe.Pointer(name))
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	address := C.dlsym(l.handle, name)
	if address == nil {
		return nil, lastError()
	}
	return address, nil
}

// lastError must run on the thread whose call failed.
func lastError() error { return errors.New(C.GoString(C.dlerror())) }
