package launch

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
	"unicode"

	"github.com/volley/volley/internal/launch/daemon"
	"github.com/volley/volley/internal/sys/proc"
)

// The scripts that start a daemon's reaper on another host. They hold nothing specific to the job. Each is one line
// with no single quote, backslash or exclamation mark, so that any login shell passes it on to sh.
const (
	// $1 is the launcher's path.
	installedScript = `test -x "$1" && exec "$1" ` + daemon.ReaperFlag + `; exec volley ` + daemon.ReaperFlag

	// $1 is the size of the binary on standard input. Nothing follows that until the daemon has
	// greeted, so head cannot read too far.
	preloadScript = `d=$(mktemp -d "${TMPDIR:-/tmp}/volley.XXXXXXXX") || exit; ` +
		`clean() { rm -rf "$d"; }; trap clean EXIT; trap exit HUP INT PIPE TERM; ` +
		`head -c "$1" >"$d/volley" && test $(wc -c <"$d/volley") -eq "$1" && chmod 700 "$d/volley" && "$d/volley" ` + daemon.ReaperFlag
)

const (
	sshFailed  = 255 // the status of ssh's own failures
	loginPause = 250 * time.Millisecond
)

// noRoute matches what ssh says of a failure that an outage can cause. Its status is the same for a refused login, which
// must not be repeated.
var noRoute = regexp.MustCompile(
	`No route to host|Network is unreachable|Host is down|(Connection|Operation) timed out|Temporary failure in name resolution`)

// agentCommand returns the command that starts a daemon on another host. If preload is not nil,
// it must be the first thing on the command's standard input.
func agentCommand(agent []string, login string, preload []byte) (*exec.Cmd, error) {
	self, err := os.Executable()
	script, argument := installedScript, self
	if preload != nil {
		script, argument = preloadScript, fmt.Sprint(len(preload))
	}
	remote := "exec sh -c " + quote(script) + " sh " + quote(argument)
	cmd := exec.Command(agent[0], slices.Concat(agent[1:], []string{login, remote})...)
	// A new session keeps the agent from the terminal, whose signals would cut the channel, and on which many
	// agents could not all ask for passwords. The signal ends one that is stuck when the launcher is killed.
	cmd.SysProcAttr = proc.WithParentDeathSignal(&syscall.SysProcAttr{Setsid: true}, syscall.SIGTERM)
	return cmd, err
}

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// tailSize is how much of an agent's own output is kept.
const tailSize = 8 << 10

// A tail keeps the end of what is written to it. It is safe for concurrent use.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(b []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, b...)
	t.text = t.text[max(len(t.text)-tailSize, 0):]
	return len(b), nil
}

func (t *tail) reset() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = nil
}

// indented returns each line after a newline and a prefix, with control characters replaced.
func (t *tail) indented(prefix string) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var out strings.Builder
	for line := range strings.Lines(string(t.text)) {
		line = strings.TrimRightFunc(line, unicode.IsSpace)
		if line != "" {
			out.WriteString("\n" + prefix + strings.Map(printable, line))
		}
	}
	return out.String()
}

func printable(r rune) rune {
	if unicode.IsControl(r) && r != '\t' {
		return unicode.ReplacementChar
	}
	return r
}
