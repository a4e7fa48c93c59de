package launch

import (
	"os"

	"github.com/volley/volley/internal/sys"
)

// highDescriptor is at least the number at which a daemon puts a rank's PMI socket.
const highDescriptor = 511

// growDescriptorTable holds a high descriptor open until release is called, so that daemons started meanwhile inherit a
// table that is large enough. Linux takes some 15 ms to grow the table of a process with threads, which would delay
// every spawn.
func growDescriptorTable() (release func()) {
	held := make(chan int, 1)
	go func() {
		null, _ := os.Open(os.DevNull) // after an error here, spawns are only slower
		defer null.Close()
		fd, _ := sys.Dup(int(null.Fd()), highDescriptor)
		held <- fd
	}()
	return func() {
		if fd := <-held; fd >= highDescriptor {
			sys.Close(fd)
		}
	}
}
