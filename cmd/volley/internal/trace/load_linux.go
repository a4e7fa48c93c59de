//go:build amd64 || arm64

package trace

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"
)

const kernelBTF = "/sys/kernel/btf/vmlinux"

// sendingCalls can make TCP send on the descriptor that is their first argument.
var sendingCalls = []int{
	unix.SYS_CONNECT, unix.SYS_WRITE, unix.SYS_WRITEV, unix.SYS_SENDTO, unix.SYS_SENDMSG, unix.SYS_SENDMMSG,
	unix.SYS_SENDFILE, unix.SYS_SHUTDOWN,
}

// load avoids package rlimit, whose init would make bpf calls whenever volley starts. The kernels that can run these
// programs do not count maps as locked memory.
func load(objects *bpfObjects, launching bool, sizes map[string]uint32) error {
	if err := errors.Join(checkPrivilege(), checkBTF()); err != nil {
		return err
	}
	spec, err := loadBpf()
	if err != nil {
		return err
	}
	for name, size := range sizes {
		spec.Maps[name].MaxEntries = size
	}
	sends := make([]bool, spec.Variables[bpfVarSends].Size())
	for _, number := range sendingCalls {
		sends[number] = true
	}
	err = errors.Join(
		spec.Variables[bpfVarSends].Set(sends),
		spec.Variables[bpfVarLaunching].Set(launching),
		spec.Variables[bpfVarYieldNumber].Set(uint32(unix.SYS_SCHED_YIELD)),
	)
	if err != nil {
		return err
	}
	if err := spec.LoadAndAssign(objects, nil); err != nil {
		return fmt.Errorf("the kernel refused the eBPF programs, which need Linux 6.1 or later, not locked down: %w", err)
	}
	return nil
}

func checkPrivilege() error {
	var sets [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); err != nil {
		return fmt.Errorf("cannot read this process's capabilities: %w", err)
	}
	has := func(capability int) bool { return sets[capability/32].Effective&(1<<(capability%32)) != 0 }
	var missing []string
	if !has(unix.CAP_BPF) {
		missing = append(missing, "CAP_BPF")
	}
	if !has(unix.CAP_PERFMON) {
		missing = append(missing, "CAP_PERFMON")
	}
	if missing == nil || has(unix.CAP_SYS_ADMIN) {
		return checkPermitted()
	}
	return fmt.Errorf("tracing needs root, or CAP_BPF and CAP_PERFMON; this process lacks %s", strings.Join(missing, " and "))
}

// checkPermitted loads an empty program. The library's own probes would report a refusal as a missing feature.
func checkPermitted() error {
	empty, err := ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.RawTracepoint, Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, 0), asm.Return()}})
	if errors.Is(err, unix.EPERM) {
		return errors.New("the kernel does not permit eBPF here: the capabilities of a user namespace do not count, " +
			"and a container's seccomp filter can forbid it")
	} else if err != nil {
		return fmt.Errorf("the kernel runs no eBPF on tracepoints, which takes CONFIG_BPF_EVENTS: %w", err)
	}
	return empty.Close()
}

func checkBTF() error {
	if _, err := os.Stat(kernelBTF); err != nil {
		return fmt.Errorf("tracing needs the kernel's BTF, which takes CONFIG_DEBUG_INFO_BTF and a mounted /sys: %w", err)
	}
	return nil
}
