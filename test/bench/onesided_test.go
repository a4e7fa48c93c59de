package bench_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOneSidedAndAllocMoveTheRightData(t *testing.T) {
	t.Parallel()
	for i, c := range []struct{ line, heading string }{
		{"put_latency", `One Sided Put Latency Test`},
		{"get_latency", `One Sided Get Latency Test`},
		{"put_bw -W 4 --alloc", `# Buffers: Alloc\n# Size +Bandwidth \(MB/s\)`},
		{"get_bw -W 4", `# Size +Bandwidth \(MB/s\)`},
		{"latency --alloc", `# Buffers: Alloc\n`},
		{"allgather --alloc", `# Buffers: Alloc\n`},
	} {
		for _, transport := range transports(i) {
			t.Run(c.line+"/"+transport, func(t *testing.T) {
				t.Parallel()
				result := run(t, "bench "+c.line+" -c -m 0:128k -i 2 -x 1 --param btl="+transport).OK(t)
				assert.Regexp(t, c.heading, result.Stdout)
				table := rows(result.Stdout)
				require.Len(t, table, 19)
				for _, row := range table {
					assert.Equal(t, "Pass", row[len(row)-1])
				}
			})
		}
	}
}

func TestAtomicsHaveOneSize(t *testing.T) {
	for _, name := range []string{"fop_latency", "cas_latency"} {
		assert.Regexp(t, `Latency \(us\)\n8 +[\d.]+\n$`, run(t, "bench "+name+" -i 50 -x 2").OK(t).Stdout)
		assert.Equal(t, 2, run(t, "bench "+name+" -m 16").Status)
	}
}
