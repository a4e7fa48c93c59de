// Package agent starts the launcher's helpers: on this host, on another through a launch agent such as ssh, and on the
// nodes of a Slurm allocation through srun.
package agent

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/volley/volley/internal/launch/daemon"
	"github.com/volley/volley/internal/sys/proc"
)

// The scripts that start volley on another host. $1 is for the script, and the other arguments are volley's. Each is
// one line with no single quote, backslash or exclamation mark, so that any login shell passes it on to sh.
const (
	// $1 is the launcher's path.
	installedScript = `v=$1; shift; test -x "$v" && exec "$v" "$@"; exec volley "$@"`

	// $1 is the size of the binary on standard input. Nothing follows that until volley has greeted, so head cannot
	// read too far. When volley succeeds, it has removed the directory, or left a process that will.
	preloadScript = `n=$1; shift; d=$(mktemp -d "${TMPDIR:-/tmp}/` + daemon.CopiesPrefix + `XXXXXXXX") || exit; ` +
		`clean() { rm -rf "$d"; }; trap clean EXIT; trap exit HUP INT PIPE TERM; ` +
		`head -c "$n" >"$d/volley" && test $(wc -c <"$d/volley") -eq "$n" && chmod 700 "$d/volley" && ` +
		`trap : HUP INT PIPE TERM && "$d/volley" "$@" && trap - EXIT`
)

// A Binary says how another host gets volley.
type Binary struct {
	Path  string // where it may be installed, besides PATH
	Image []byte // if not nil, it is copied instead
}

// command returns the words that run it.
func (b Binary) command(args []string) []string {
	if b.Image != nil {
		return append([]string{"sh", "-c", preloadScript, "sh", fmt.Sprint(len(b.Image))}, args...)
	}
	return append([]string{"sh", "-c", installedScript, "sh", b.Path}, args...)
}

// Local returns a daemon for this host.
func Local() (*Process, error) {
	cmd, err := daemon.Command()
	return &Process{Cmd: cmd, local: true}, err
}

// Login returns a launch agent that runs volley with args on another host.
func Login(agent []string, login string, volley Binary, args ...string) *Process {
	remote := []string{"exec"}
	for _, word := range volley.command(args) {
		remote = append(remote, quote(word))
	}
	cmd := exec.Command(agent[0], slices.Concat(agent[1:], []string{login, strings.Join(remote, " ")})...)
	// A new session keeps the agent from the terminal, whose signals would cut the channel, and on which many
	// agents could not all ask for passwords. The signal ends one that is stuck when its parent is killed.
	cmd.SysProcAttr = proc.WithParentDeathSignal(&syscall.SysProcAttr{Setsid: true}, syscall.SIGTERM)
	return &Process{Cmd: cmd, image: volley.Image, isLogin: true}
}

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// OwnImage returns the binary of this process.
func OwnImage() ([]byte, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return os.ReadFile(self)
}
