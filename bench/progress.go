package bench

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"github.com/volley/volley/internal/param"
)

// ProgressEnv is the variable that makes rank 0 announce each step, in a marked line among its results. The rank has no
// terminal, so a Display in the launcher takes those lines out and draws them.
var ProgressEnv = param.Reserve("bench_progress")

const (
	progressMark = "#progress "
	barWidth     = 20
	eraseLine    = "\r\x1b[K"
)

// announce reports how many of the steps are done, and which is next. It must not be called in a timed part.
func (j *job) announce(done, steps int, next string) {
	if j.world.Rank() == 0 && os.Getenv(ProgressEnv) != "" {
		filled := barWidth * done / steps
		fmt.Fprintf(j.out, "%s%s [%s%s] %d/%d %s\n", progressMark, j.name,
			strings.Repeat("=", filled), strings.Repeat(" ", barWidth-filled), done+1, steps, next)
	}
}

// A Display keeps a benchmark's progress on the last line of a terminal, below all other output.
type Display struct {
	terminal io.Writer
	columns  int

	mu    sync.Mutex
	shown bool
}

// NewDisplay returns a Display for a terminal of that width.
func NewDisplay(terminal io.Writer, columns int) *Display {
	return &Display{terminal: terminal, columns: columns}
}

// Filter returns a writer for one of the ranks' streams. It passes whole lines to out, except for announcements.
// Closing it flushes the last partial line, and clears the progress bar.
func (d *Display) Filter(out io.Writer) io.WriteCloser { return &filter{Display: d, out: out} }

type filter struct {
	*Display
	out     io.Writer
	pending []byte
}

func (f *filter) Write(text []byte) (int, error) {
	f.pending = append(f.pending, text...)
	whole := bytes.LastIndexByte(f.pending, '\n') + 1
	for line := range bytes.Lines(f.pending[:whole]) {
		if err := f.pass(line); err != nil {
			return 0, err
		}
	}
	f.pending = f.pending[whole:]
	return len(text), nil
}

func (f *filter) Close() error { return f.pass(f.pending) }

func (f *filter) pass(line []byte) (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.shown {
		fmt.Fprint(f.terminal, eraseLine)
	}
	line, f.shown = bytes.CutPrefix(line, []byte(progressMark))
	if f.shown {
		fmt.Fprintf(f.terminal, "%.*s", f.columns-1, bytes.TrimSpace(line)) // a line that wraps cannot be erased
	} else if len(line) > 0 {
		_, err = f.out.Write(line)
	}
	return err
}
