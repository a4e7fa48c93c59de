package surface_test

import (
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/harness"
)

var (
	commandRow = regexp.MustCompile(`(?m)^  ([a-z_]+)  +\S`)
	flagRow    = regexp.MustCompile(`(?m)^  --?([a-zA-Z][a-z-]*)(?:, --?([a-z-]+))?`)
	parameter  = regexp.MustCompile(`param\.New\("([a-z_]+)"`)
)

// commandLine reads the commands, the benchmarks and their flags from the help.
func commandLine(t *testing.T) (lines []string) {
	help := func(command ...string) string {
		result := harness.Start(t, harness.Volley(append(slices.Clone(command), "-h")...)).Wait()
		require.Zero(t, result.Status, command)
		return result.Stdout + result.Stderr
	}
	commands := [][]string{{"bench", "plot"}, {"bench", "check"}}
	for _, parent := range [][]string{nil, {"bench"}} {
		for _, row := range commandRow.FindAllStringSubmatch(help(parent...), -1) {
			commands = append(commands, append(slices.Clone(parent), row[1]))
		}
	}
	for _, command := range commands {
		name := "command volley " + strings.Join(command, " ")
		lines = append(lines, name)
		for _, row := range flagRow.FindAllStringSubmatch(help(command...), -1) {
			for _, flag := range slices.DeleteFunc(row[1:], func(flag string) bool { return flag == "" }) {
				lines = append(lines, name+" -"+flag)
			}
		}
	}
	return lines
}

// parameters reads the source, since no one build has them all.
func parameters(t *testing.T) (lines []string) {
	tree := os.DirFS("../..")
	require.NoError(t, fs.WalkDir(tree, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := fs.ReadFile(tree, path)
		for _, found := range parameter.FindAllSubmatch(source, -1) {
			lines = append(lines, "parameter "+string(found[1]))
		}
		return err
	}))
	return lines
}
