package heap

import (
	"os"

	"github.com/volley/volley/btl"
)

// TrailerSize is the room at the end of a window's file that is not part of the window. It shares no
// pair of cache lines with it.
const TrailerSize = 2 * lineSize

// A Window is memory in a file of its own, which reaches a peer only through a grant.
type Window struct {
	*btl.File
	Memory     []byte
	Registered bool // a device can reach it
}

// NewWindow returns size bytes of zeros.
func (h *Heap) NewWindow(size int) (w Window, err error) {
	if err := checkSize(size); err != nil {
		return Window{}, err
	}
	w.File, err = newFile(roundUp(size+TrailerSize, os.Getpagesize()))
	if err != nil {
		return Window{}, err
	}
	w.Memory = w.Bytes[:size:size]
	w.Registered, err = h.register(w.Memory, btl.ForWindow)
	if err != nil {
		closeFile(w.File)
		return Window{}, err
	}
	return w, nil
}

// FreeWindow undoes NewWindow. Peers that have mapped the file keep it until they unmap it.
func (h *Heap) FreeWindow(w Window) {
	h.deregister(w.Memory)
	closeFile(w.File)
}
