package checkup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/internal/sys/proc"
)

// probeName is the argv[0] that tells this program to act as the probe.
const probeName = "volley-probe"

// target is what the probe reads. It is global so that it does not move.
var target [1]byte

// probeCrossMemory has a child process read this one's memory. The kernel applies the same rule as between two ranks,
// since in neither case is the reader an ancestor of the target. With asPtracer, Yama is first told to allow the child,
// as it is told to allow a peer under "volley run".
func probeCrossMemory(asPtracer bool) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	probe := exec.CommandContext(ctx, self, fmt.Sprint(sys.Address(target[:])))
	probe.Args[0] = probeName
	var refusal strings.Builder
	probe.Stdout = &refusal
	hold, err := probe.StdinPipe()
	if err != nil {
		return err
	}
	if err := probe.Start(); err != nil {
		return err
	}
	if asPtracer {
		proc.SetPtracer(probe.Process.Pid) // until it exits
	}
	hold.Close()
	err = probe.Wait()
	if refusal.Len() > 0 {
		return errors.New(refusal.String())
	}
	return err
}

// RunProbeIfAsked does the work of the probe and exits, if this process was started for that.
func RunProbeIfAsked() {
	if len(os.Args) != 2 || os.Args[0] != probeName {
		return
	}
	_, _ = io.Copy(io.Discard, os.Stdin) // its end says that the parent is ready
	address, err := strconv.ParseUint(os.Args[1], 10, 64)
	if err == nil {
		err = sys.ReadProcessMemory(os.Getppid(), uintptr(address), target[:])
	}
	if err != nil {
		fmt.Print(err)
	}
	os.Exit(0)
}
