// Package harness runs jobs of real processes for tests. The test binary is the ranks' program:
//
//	func TestMain(m *testing.M) {
//		harness.Main(m, harness.Programs{"hello": func(args []string) error { ... }})
//	}
//
//	func TestHello(t *testing.T) {
//		result := harness.Run(t, 4, "hello", "--tag-output")
//		...
//	}
package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/volley/volley/internal/sys/race"
)

// rankFlag comes first among the arguments of a test binary that is to be a rank.
const rankFlag = "-harness.rank"

// Programs are what ranks can run, by name. An error is printed, and is exit status 1.
type Programs map[string]func(args []string) error

var volleyPath, selfPath string

// Main is the body of TestMain. In a rank it runs the program asked for, and exits. Otherwise it
// builds the volley command and runs the tests.
func Main(m *testing.M, programs Programs) {
	var err error
	selfPath, err = os.Executable()
	if err != nil {
		exit(err)
	}
	if len(os.Args) > 2 && os.Args[1] == rankFlag {
		program, known := programs[os.Args[2]]
		if !known {
			exit(fmt.Errorf("harness: no program %q", os.Args[2]))
		}
		exit(program(os.Args[3:]))
	}
	status, err := buildAndTest(m)
	if err != nil {
		exit(err)
	}
	os.Exit(status)
}

func exit(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func buildAndTest(m *testing.M) (status int, err error) {
	dir, err := os.MkdirTemp("", "volley-test-")
	if err != nil {
		return 0, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	// Compiling takes minutes in an emulated machine, so a script may bring the command along.
	volleyPath = os.Getenv("HARNESS_VOLLEY")
	if volleyPath == "" {
		volleyPath = filepath.Join(dir, "volley")
		build := exec.Command("go", "build", "-buildvcs=false", "-race="+strconv.FormatBool(race.Enabled),
			"-o", volleyPath, "github.com/volley/volley/cmd/volley")
		if output, err := build.CombinedOutput(); err != nil {
			return 0, fmt.Errorf("harness: building volley: %w\n%s", err, output)
		}
	}
	// By default a race build sleeps for a second as it exits, and goes on after a race.
	if err := os.Setenv("GORACE", "atexit_sleep_ms=0 halt_on_error=1"); err != nil {
		return 0, err
	}
	return m.Run(), nil
}

// Volley returns the command line that runs the volley command.
func Volley(args ...string) []string { return append([]string{volleyPath}, args...) }

// Program returns the command line that runs one of Main's programs.
func Program(name string, args ...string) []string {
	return append([]string{selfPath, rankFlag, name}, args...)
}

// Shell returns the command line that runs a script, with args from $0 on.
func Shell(script string, args ...string) []string {
	return append([]string{"sh", "-c", script}, args...)
}

// Wrapped runs a command under a shell that does not exec it.
func Wrapped(command []string) []string { return Shell(`"$0" "$@"; exit $?`, command...) }

// Job returns the command line that runs n ranks of a command, with flags for `volley run`.
func Job(n int, command []string, flags ...string) []string {
	return slices.Concat(Volley("run"), flags, []string{"-n", strconv.Itoa(n)}, command)
}

// Run runs n ranks of one of Main's programs to their end. Words after the program's name are
// its arguments, and flags are for `volley run`.
func Run(t testing.TB, n int, program string, flags ...string) Result {
	t.Helper()
	words := strings.Fields(program)
	return Start(t, Job(n, Program(words[0], words[1:]...), flags...)).Wait()
}
