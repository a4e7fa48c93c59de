package launch_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/harness"
)

func TestRanksAreBoundAsTheDryRunAndTheReportSay(t *testing.T) {
	allowed := harness.Shell(`echo "$PMI_RANK $(sed -n 's/^Cpus_allowed_list:\t//p' /proc/self/status)"`)
	for _, flags := range []string{"--bind-to hwthread", "--bind-to numa", "--bind-to socket", "--map-by core", "--map-by ppr:2:socket --bind-to core"} {
		words := strings.Fields(flags)
		foretold := run(t, 2, allowed, append(words, "--dry-run")...).OK(t).Lines()
		result := run(t, 2, allowed, append(words, "--report-bindings")...).OK(t)
		reports := slices.Sorted(strings.Lines(result.Stderr))
		require.Len(t, reports, 2)
		require.Len(t, result.Lines(), 2)
		for rank, line := range result.Lines() {
			_, cpus, _ := strings.Cut(line, " ")
			assert.Contains(t, foretold[rank], "(CPUs "+cpus+")", flags)
			assert.Contains(t, reports[rank], " is bound to CPUs "+cpus+"\n", flags)
		}
	}
}
