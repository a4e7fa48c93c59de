//go:build !linux

package spawn

import (
	"os"
	"os/exec"
	"syscall"
)

// killAtEOF has a shell in a process group kill it when a pipe's last writer goes.
func killAtEOF(pipe *os.File, group int) (undo func(), err error) {
	guard := exec.Command("/bin/sh", "-c", "trap '' TERM; read line; kill -KILL 0")
	guard.Stdin, guard.SysProcAttr = pipe, &syscall.SysProcAttr{Setpgid: true, Pgid: group}
	if err := guard.Start(); err != nil {
		return nil, err
	}
	return func() {
		_ = guard.Process.Kill() // it may have ended
		_ = guard.Wait()
	}, nil
}
