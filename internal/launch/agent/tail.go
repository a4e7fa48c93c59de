package agent

import (
	"strings"
	"sync"
	"unicode"

	"github.com/volley/volley/internal/plain"
)

// tailSize is how much of an agent's own output is kept.
const tailSize = 8 << 10

// A Tail keeps the end of what is written to it. It is safe for concurrent use.
type Tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *Tail) Write(b []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, b...)
	t.text = t.text[max(len(t.text)-tailSize, 0):]
	return len(b), nil
}

func (t *Tail) reset() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = nil
}

// Indented returns each line after a newline and a prefix, with control characters replaced. A nil Tail is empty.
func (t *Tail) Indented(prefix string) string {
	if t == nil {
		return ""
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	var out strings.Builder
	for line := range strings.Lines(string(t.text)) {
		line = strings.TrimRightFunc(line, unicode.IsSpace)
		if line != "" {
			out.WriteString("\n" + prefix + plain.Lines(line))
		}
	}
	return out.String()
}
