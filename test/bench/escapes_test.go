package bench_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/harness"
)

func TestEscapeCodesStayText(t *testing.T) {
	const code = "\x1b[2J"
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile(code+".prof", []byte(code+"\n"), 0o666))
	for _, line := range []string{
		"@", "version -@", "info -@", "VOLLEY_WAIT=@ info", "VOLLEY_@=1 info", "VOLLEY_TCP_IF=@ info",
		"report @", "report @.prof", "server --report-uri @/uri", "trace -@", "trace --hostfile @ -n 1 true",
		"bench @", "bench latency -@", "bench latency --param monitor_file=@/run", "bench call --dial unix:@ --timeout 1ms",
		"bench topic --listen unix:@/socket", "bench check --json @/check.json", "bench plot -o a.svg @", "bench plot -o a.svg @.prof",
	} {
		t.Run(line, func(t *testing.T) {
			words, env := strings.Fields(strings.ReplaceAll(line, "@", code)), []string(nil)
			if strings.HasPrefix(line, "VOLLEY_") {
				env, words = words[:1], words[1:]
			}
			result := harness.Start(t, harness.Volley(words...), harness.Env(env...)).Wait()
			assert.Contains(t, strings.ToUpper(result.Stdout+result.Stderr), "[2J")
			assert.NotContains(t, result.Stdout+result.Stderr, "\x1b")
		})
	}
}
