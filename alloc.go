package volley

// Alloc returns memory that local peers can map and RDMA devices have registered, so that messages in
// it move with one copy or none. Any part of it is an ordinary buffer. It stays valid until Free, even
// after Close.
//
// It is zeroed, starts on a cache line, and lies outside Go's heap, so it must hold no pointers. A
// request past the limits of the machine or of a device is an error.
func (p *Process) Alloc(size int) ([]byte, error) {
	buf, err := p.heap.Alloc(size)
	return buf, processError("alloc", err)
}

// Free gives back what Alloc returned, after which touching it may crash the program. buf must start
// where that slice did. Freeing other memory, freeing twice, and freeing the buffer of a send, a
// receive, a non-blocking collective or a window's access that has not completed are [ErrInvalid], and have no effect. Nor has
// freeing a slice with no capacity.
func (p *Process) Free(buf []byte) error {
	return processError("free", p.heap.Free(buf, p.oneSided.Uses))
}
