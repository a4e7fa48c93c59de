package launch

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/volley/volley/internal/pmi"
)

func TestFirstToFail(t *testing.T) {
	failed := func(after ...int) rank { return rank{fault: &pmi.Fault{}, after: after} }
	succeeded, running, missed := rank{exited: true}, rank{}, rank{fault: &pmi.Fault{Absent: true}}
	for name, c := range map[string]struct {
		ranks []rank // the first is the one noticed
		first int
		sure  bool
	}{
		"alone":           {[]rank{failed(), failed()}, 0, true},
		"a chain":         {[]rank{failed(2), failed(), failed(1)}, 1, true},
		"the earliest":    {[]rank{failed(3, 2, 1), failed(), failed(), succeeded}, 2, true},
		"news to come":    {[]rank{failed(1, 2), running, failed()}, 2, false},
		"only missed":     {[]rank{failed(1), missed}, 1, false},
		"each the other":  {[]rank{failed(1), failed(0)}, 1, true},
		"not of this job": {[]rank{failed(-1, 7)}, 0, true},
	} {
		first, sure := firstToFail(c.ranks, &c.ranks[0])
		assert.Same(t, &c.ranks[c.first], first, name)
		assert.Equal(t, c.sure, sure, name)
	}
}
