//go:build verbs && linux

package ibverbs

/*
#cgo noescape volley_call_with
#cgo nocallback volley_call_with
#include "call.h"

static int volley_call_with(void *verb, void *queue, char *items, int count) {
	return ((int (*)(struct data_call *))verb)(&(struct data_call){queue, items, count});
}
*/
import "C"

import "unsafe"

// A dataCall has the arguments of a verb that posts or polls. Those never block, and never call Go. It has the layout of struct data_call.
type dataCall struct {
	queue unsafe.Pointer // of libibverbs
	items unsafe.Pointer // an array that has no pointers
	count int
}

var _ [C.sizeof_struct_data_call]byte = [unsafe.Sizeof(dataCall{})]byte{}

func (c *dataCall) throughCgo(verb unsafe.Pointer) int {
	return int(C.volley_call_with(verb, c.queue, (*C.char)(c.items), C.int(c.count)))
}
