// Package bind decides which CPUs each rank of a host may use.
package bind

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/sys/proc"
)

// A Binding says which CPUs each rank may use, out of those that its daemon may. The zero Binding allows all of them.
// It is a flag.Value.
type Binding struct {
	Share bool       // an even share of the CPUs each, whatever the other fields say
	To    proc.Level // or else consecutive parts of this level
	Width int        // how many; 0 is 1

	// Ranks go in turn to the parts of MapBy, and are bound within them. Without it, the whole host is one part.
	MapBy   proc.Level
	PerPart int  // in place of going in turn, this many consecutive ranks go to each part
	Parts   int  // with PerPart, how many parts the launcher took the host to have
	Fill    bool // the ranks of one part are consecutive

	NoOverload  bool // it is an error if ranks would have to wrap round
	IfSupported bool // ranks stay unbound on a system that cannot bind
	Report      bool // each rank's standard error starts with its binding
}

// Binds reports whether ranks are confined at all.
func (b Binding) Binds() bool { return b.Share || b.To != "" }

const maxCPUs = 1 << 16

var errBinding = errors.New("want none, share, hwthread, core, l1cache, l2cache, l3cache, numa or socket")

// String says what one rank is bound to, in the words of --bind-to.
func (b Binding) String() string {
	if b.Width > 1 {
		return fmt.Sprintf("%s:%d", b.name(), b.Width)
	}
	return b.name()
}

func (b Binding) name() string {
	if b.Share {
		return "share"
	}
	return cmp.Or(string(b.To), "none")
}

// Set parses a binding's name and its qualifiers.
func (b *Binding) Set(text string) error {
	words := strings.Split(strings.ReplaceAll(strings.ToLower(text), ",", ":"), ":")
	*b = Binding{Share: words[0] == "share", To: proc.ParseLevel(words[0])}
	if !b.Binds() && words[0] != "none" {
		return errBinding
	}
	for _, word := range words[1:] {
		if !b.qualify(word) {
			return fmt.Errorf("%.40q is not a count, overload-allowed, no-overload or if-supported", word)
		}
	}
	if b.To == "" && (b.Width > 0 || b.NoOverload) {
		return errors.New("a count or no-overload needs a part to bind to, as in core:2")
	}
	return nil
}

func (b *Binding) qualify(word string) (understood bool) {
	switch n, err := strconv.Atoi(word); {
	case word == "overload-allowed" || word == "no-overload":
		b.NoOverload = word == "no-overload"
	case word == "if-supported":
		b.IfSupported = true
	case word == "report":
		b.Report = true
	case err == nil && n >= 1 && n <= maxCPUs: // as in Hydra's core:2
		b.Width = n
	default:
		return false
	}
	return true
}

// CPUList spells CPUs as Linux does, as in "0-3,8".
func CPUList(cpus []int) string {
	var spans []string
	for span := range core.Ranges(slices.Sorted(slices.Values(cpus))) {
		spans = append(spans, span)
	}
	return strings.Join(spans, ",")
}
