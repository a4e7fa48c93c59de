package bench_test

import (
	"os"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/harness"
)

func TestEveryCommandHasHelpWithExamples(t *testing.T) {
	list, _, _ := strings.Cut(run(t, "help").OK(t).Stdout, "Examples:")
	names := []string{"bench plot", "bench check", "bench bw"}
	for _, match := range regexp.MustCompile(`(?m)^  (\w+) `).FindAllStringSubmatch(list, -1) {
		names = append(names, match[1])
	}
	require.Subset(t, names, []string{"run", "version"})
	for _, name := range names {
		help := run(t, name+" -h").OK(t).Stdout
		assert.Regexp(t, `(?s)^usage: volley `+name+`.*\nExamples:\n.*volley `+name, help)
		assert.Equal(t, help, run(t, "help "+name).OK(t).Stdout)

		wrong := run(t, name+" --nonesuch")
		assert.Equal(t, 2, wrong.Status, name)
		assert.Regexp(t, `(?s)nonesuch.*volley `+name+` .*-h`, wrong.Stderr)
	}
}

func TestABenchmarkListsOnlyItsOwnFlags(t *testing.T) {
	assert.Contains(t, run(t, "help bench").OK(t).Stdout, "mbw_mr")
	help := run(t, "bench bw -h").OK(t).Stdout
	assert.Contains(t, help, "-W N")
	assert.NotContains(t, help, "RECEIVERS")
}

func TestAnUnknownCommandIsAnsweredWithTheKnownOnes(t *testing.T) {
	for _, line := range []string{"launch", "help launch"} {
		result := run(t, line)
		assert.Equal(t, 2, result.Status)
		assert.Regexp(t, `(?s)unknown command "launch".*\n  run `, result.Stderr)
	}
}

func TestVersion(t *testing.T) {
	for _, line := range []string{"version", "--version"} {
		assert.Contains(t, run(t, line).OK(t).Stdout, "volley (devel) "+runtime.Version()+" "+runtime.GOOS+"/"+runtime.GOARCH)
	}
}

func TestAnUnknownParameterWarnsOnce(t *testing.T) {
	for _, line := range [][]string{
		command("bench init -n 3 --param wiat=spin"),
		harness.Job(3, command("bench init"), "--param", "wiat=spin"),
		harness.Job(3, command("bench init"), "-x", "VOLLEY_WIAT=spin"),
		append([]string{"env", "VOLLEY_WIAT=spin"}, harness.Job(3, command("bench init"))...),
	} {
		stderr := harness.Start(t, line).Wait().OK(t).Stderr
		assert.Regexp(t, `^[^\n]*unknown parameter "wiat"[^\n]*\n$`, stderr, line)
	}
	// What the launcher could not see is still the rank's to report.
	rank := append([]string{"env", "VOLLEY_OTHER=1"}, command("bench init")...)
	stderr := harness.Start(t, harness.Job(1, rank, "--param", "wiat=spin")).Wait().OK(t).Stderr
	assert.Equal(t, []int{1, 1}, []int{strings.Count(stderr, "wiat"), strings.Count(stderr, "other")}, stderr)
}

func TestAProgramThatCannotRunGetsAdvice(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("my-app", []byte("#!/bin/sh\n"), 0o777))
	require.NoError(t, os.WriteFile("main.go", nil, 0o666))
	for program, want := range map[string]string{"my-app": `write "./my-app"`, "./main.go": "`go run`", ".": "`go run`"} {
		result := run(t, "run -n 1 "+program)
		assert.NotZero(t, result.Status)
		assert.Contains(t, result.Stderr, want)
	}
	assert.Equal(t, 1, strings.Count(run(t, "run -n 1 absent").Stderr, "\n"), "there is nothing to advise")
}
