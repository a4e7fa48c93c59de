package launch

import (
	"context"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"

	"github.com/volley/volley/internal/launch/batch"
	"github.com/volley/volley/internal/launch/hostfile"
	"github.com/volley/volley/internal/launch/placement"
)

// hostNames says which names are this machine's, and keeps a job within a resource manager's allocation. It does not
// change, so spawns may use it at the same time.
type hostNames struct {
	self      string            // this machine's name
	known     map[string]bool   // whether a name is this machine's, for those that need no look-up
	allocated *batch.Allocation // or nil
	index     hostfile.Index    // of the allocated hosts
	confined  bool              // no other host may be used
}

func newHostNames(allocated *batch.Allocation, outsideHosts bool) (n hostNames, err error) {
	n.self, err = os.Hostname()
	n.known, n.allocated = map[string]bool{n.self: true}, allocated
	if allocated != nil {
		n.index, n.confined = hostfile.NewIndex(allocated.Hosts), !outsideHosts
	}
	return n, err
}

// defaults returns the hosts of a job that names none.
func (n hostNames) defaults() []hostfile.Entry {
	if n.allocated != nil {
		return n.allocated.Hosts
	}
	return []hostfile.Entry{{Name: n.self, Slots: runtime.NumCPU()}}
}

func (n hostNames) underSlurm() bool { return n.allocated != nil && n.allocated.Manager == batch.Slurm }

// resolve fills in a request's Local, and refuses hosts that may not be used. A host that Slurm is to reach gets Slurm's
// name for it.
func (n hostNames) resolve(ctx context.Context, r placement.Request) (_ placement.Request, err error) {
	r.Local, err = n.localNames(ctx, allEntries(r))
	if err != nil || !n.confined {
		return r, err
	}
	here := n.allocatedName(r.Local)
	r.Hosts, err = n.confine(r.Hosts, r.Local, here)
	r.Programs = slices.Clone(r.Programs)
	for i := 0; i < len(r.Programs) && err == nil; i++ {
		r.Programs[i].Hosts, err = n.confine(r.Programs[i].Hosts, r.Local, here)
	}
	if here != "" {
		r.Local[here] = true
	}
	return r, err
}

// allEntries returns the hosts of a job and of its programs.
func allEntries(r placement.Request) []hostfile.Entry {
	all := slices.Clone(r.Hosts)
	for _, program := range r.Programs {
		all = append(all, program.Hosts...)
	}
	return all
}

// localNames says of each name whether it is this machine's. Slurm's names are not looked up: they need not be in the
// DNS, and several may lead to one machine.
func (n hostNames) localNames(ctx context.Context, entries []hostfile.Entry) (map[string]bool, error) {
	local, here := maps.Clone(n.known), n.allocatedName(nil)
	var toCompare, toLookUp []hostfile.Entry
	for _, e := range entries {
		_, known := local[e.Name]
		node, allocated := n.index.Find(e.Name)
		switch {
		case known:
		case allocated && node.Name == here:
			local[e.Name] = true
		case n.underSlurm() && (allocated || n.confined):
			toCompare = append(toCompare, e)
		default:
			toLookUp = append(toLookUp, e)
		}
	}
	compared, err := placement.OwnNames(toCompare)
	if err != nil {
		return nil, err
	}
	lookedUp, err := placement.LocalNames(ctx, toLookUp)
	maps.Copy(local, compared)
	maps.Copy(local, lookedUp)
	return local, err
}

// allocatedName returns the manager's name for this machine, or "" if it is not known to be allocated.
func (n hostNames) allocatedName(local map[string]bool) string {
	if n.allocated == nil {
		return ""
	}
	for _, name := range []string{n.allocated.Here, n.self} {
		if node, found := n.index.Find(name); found {
			return node.Name
		}
	}
	for _, node := range n.allocated.Hosts {
		if local[node.Name] {
			return node.Name
		}
	}
	return ""
}

func (n hostNames) confine(entries []hostfile.Entry, local map[string]bool, here string) ([]hostfile.Entry, error) {
	entries = slices.Clone(entries)
	for i, e := range entries {
		node, found := n.index.Find(e.Name)
		if !found && local[e.Name] {
			node, found = n.index.Find(here)
		}
		switch {
		case e.Slots == 0: // it gets no ranks
		case !found:
			return nil, fmt.Errorf("host %s is not in %s's allocation; to use it anyway, give --launch-agent ssh", e.Name, n.allocated.Manager)
		case n.underSlurm() && e.User != "":
			return nil, fmt.Errorf("srun cannot start ranks on %s as %s; leave out the user, or give --launch-agent ssh", e.Name, e.User)
		case n.underSlurm():
			entries[i].Name = node.Name
		}
	}
	return entries, nil
}
