package daemon

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/volley/volley/internal/sys/proc"
)

// A Binding says which CPUs each rank may use, out of those that its daemon may. It is a
// flag.Value.
type Binding int

// The bindings.
const (
	BindNone  Binding = iota // all of them
	BindCore                 // one physical core each, wrapping round
	BindShare                // an even share each
)

var bindingNames = []string{"none", "core", "share"}

func (b Binding) String() string { return bindingNames[b] }

// Set parses a binding's name.
func (b *Binding) Set(name string) error {
	i := slices.Index(bindingNames, strings.ToLower(name))
	if i < 0 {
		return errors.New("want none, core or share")
	}
	*b = Binding(i)
	return nil
}

// assign returns the CPUs of each rank, or nil for BindNone.
func (b Binding) assign(ranks int) ([][]int, error) {
	if b == BindNone {
		return nil, nil
	}
	cores, err := proc.AllowedCores()
	if err != nil {
		return nil, fmt.Errorf("cannot bind to %v: %w", b, err)
	}
	return b.divide(cores, ranks), nil
}

// divide deals out cores, each given as its hardware threads.
func (b Binding) divide(cores [][]int, ranks int) [][]int {
	units := cores
	if b == BindShare && ranks > len(cores) {
		units = slices.Collect(slices.Chunk(slices.Concat(cores...), 1))
	}
	cpus := make([][]int, ranks)
	for rank := range cpus {
		if b == BindCore || ranks > len(units) {
			cpus[rank] = units[rank%len(units)]
		} else {
			cpus[rank] = slices.Concat(units[rank*len(units)/ranks : (rank+1)*len(units)/ranks]...)
		}
	}
	return cpus
}
