package bench_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testenv"
)

func TestInfoChecksTheMachine(t *testing.T) {
	report := harness.Start(t, append(harness.Shell(`ulimit -l 48 && exec "$@"`, "sh"), command("info")...)).Wait().OK(t).Stdout
	assert.Regexp(t, fmt.Sprintf(`(?m)^  CPUs +%d, with `, runtime.NumCPU()), report)
	assert.Regexp(t, `(?m)^  locked memory +48 KiB`, report)
	assert.Regexp(t, `(?m)^  cross-memory access +(allowed.*|refused: operation not permitted)$`, report)
	assert.Regexp(t, `(?m)^  RDMA port`, report)
}

func TestInfoTriesCrossMemoryAccess(t *testing.T) {
	refusing := []string{testenv.Command(t, "strace"), "-f", "-o", "/dev/null", "-e", "trace=process_vm_readv", "-e", "inject=process_vm_readv:error=ENOSYS"}
	report := harness.Start(t, append(refusing, command("info")...)).Wait().OK(t).Stdout
	assert.Regexp(t, `(?s)cross-memory access +refused: function not implemented\n +! .*Alloc`, report)
}
