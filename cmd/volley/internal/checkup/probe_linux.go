package checkup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// probeName is the probe's argv[0], by which it knows its part.
const probeName = "volley-probe"

// target is what the probe reads. It is global so that it does not move.
var target byte

// probeCrossMemory has a child read this process's memory. The kernel judges that as it does two
// ranks, since in neither case is the reader the other's ancestor.
func probeCrossMemory() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	probe := exec.CommandContext(ctx, self, fmt.Sprint(uintptr(unsafe.Pointer(&target))))
	probe.Args[0] = probeName
	refusal, err := probe.Output()
	if len(refusal) > 0 {
		return errors.New(string(refusal))
	}
	return err
}

// RunProbeIfAsked does the work of the probe and exits, if this process was started for that.
func RunProbeIfAsked() {
	if len(os.Args) != 2 || os.Args[0] != probeName {
		return
	}
	address, err := strconv.ParseUint(os.Args[1], 10, 64)
	if err == nil {
		here := unix.Iovec{Base: &target}
		here.SetLen(1)
		_, err = unix.ProcessVMReadv(os.Getppid(), []unix.Iovec{here}, []unix.RemoteIovec{{Base: uintptr(address), Len: 1}}, 0)
	}
	if err != nil {
		fmt.Print(err)
	}
	os.Exit(0)
}
