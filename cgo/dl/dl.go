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
	"unsafe"
)

// Load loads a library under Guard, and fills table, a C struct of pointers, with the address of each symbol
// in turn. The symbols are not offered to other libraries. The library is never unloaded, since it may have
// started threads.
func Load(soname string, symbols []string, table unsafe.Pointer) (err error) {
	Guard(func() { err = load(soname, symbols, unsafe.Slice((*unsafe.Pointer)(table), len(symbols))) })
	return err
}

// load relies on Guard to keep it on one thread, as dlerror needs.
func load(soname string, symbols []string, addresses []unsafe.Pointer) error {
	library := C.dlopen((*C.char)(CString(soname)), C.RTLD_NOW|C.RTLD_LOCAL)
	if library == nil {
		return errors.New(C.GoString(C.dlerror()))
	}
	for i, symbol := range symbols {
		addresses[i] = C.dlsym(library, (*C.char)(CString(symbol)))
		if addresses[i] == nil {
			return errors.New("the library is too old: " + C.GoString(C.dlerror()))
		}
	}
	return nil
}

// Setenv sets a variable in C's environment, which neither package os nor a child process sees.
func Setenv(name, value string) { C.setenv((*C.char)(CString(name)), (*C.char)(CString(value)), 1) }

// SetDefault is Setenv for a variable that the user may have set. If so, it stays.
func SetDefault(name, value string) { C.setenv((*C.char)(CString(name)), (*C.char)(CString(value)), 0) }

// CString returns a copy of s that ends in NUL. It is Go's memory, so C must not keep it after the call.
func CString(s string) unsafe.Pointer { return unsafe.Pointer(&append([]byte(s), 0)[0]) }
