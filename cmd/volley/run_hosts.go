package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/volley/volley/internal/launch"
	"github.com/volley/volley/internal/launch/batch"
	"github.com/volley/volley/internal/launch/hostfile"
)

// hostFlags collects each --host and --hostfile before one program.
type hostFlags struct {
	listed, filed []hostfile.Entry
}

// addHosts returns the setter of a flag that names hosts. The limit on entries is for the whole command line, since a
// short range names thousands.
func (p *runParser) addHosts(to *[]hostfile.Entry, read func(string) ([]hostfile.Entry, error)) func(string) error {
	return func(text string) error {
		entries, err := read(text)
		p.hostEntries += len(entries)
		if p.hostEntries > hostfile.MaxEntries {
			return fmt.Errorf("the command line's lists and hostfiles have more than %d entries", hostfile.MaxEntries)
		}
		*to = append(*to, entries...)
		return err
	}
}

// entries returns the hosts, or nil for none. With both flags, --host chooses among the file's hosts, which keep their
// users and limits.
func (f hostFlags) entries() ([]hostfile.Entry, error) {
	if f.listed == nil {
		return f.filed, nil
	}
	if f.filed == nil {
		return f.listed, nil
	}
	index, limited := hostfile.NewIndex(f.filed), map[string]bool{}
	var chosen []hostfile.Entry
	for _, e := range f.listed {
		filed, found := index.Find(e.Name)
		if !found {
			return nil, fmt.Errorf("--host chooses among the hosts of --hostfile, and %s is not one of them", e.Name)
		}
		if limited[filed.Name] {
			return nil, fmt.Errorf("%s has max_slots, so name it once in --host, with a count", e.Name)
		}
		limited[filed.Name] = filed.MaxSlots != 0
		chosen = append(chosen, hostfile.Entry{User: cmp.Or(e.User, filed.User), Name: filed.Name, Slots: e.Slots, MaxSlots: filed.MaxSlots})
	}
	return chosen, nil
}

// findHosts adds what the environment says of a job's hosts. As in the programs that they belong to, Hydra's default
// hostfile comes before an allocation, and Open MPI's after it.
func findHosts(job *launch.Job) (err error) {
	job.OutsideHosts = job.Agent != nil
	if job.Hosts == nil {
		job.Hosts, err = readDefaultHostfile("HYDRA_HOST_FILE")
	}
	if err != nil || job.Hosts != nil && job.OutsideHosts {
		return err
	}
	job.Allocation, err = batch.Detect()
	if err != nil || job.Hosts != nil || job.Allocation != nil {
		return err
	}
	job.Hosts, err = readDefaultHostfile("OMPI_MCA_orte_default_hostfile", "PRTE_MCA_prte_default_hostfile")
	if errors.Is(err, hostfile.ErrNoHosts) { // the file that Open MPI installs has only comments
		return nil
	}
	return err
}

// readDefaultHostfile reads the file of the first variable that names one.
func readDefaultHostfile(variables ...string) ([]hostfile.Entry, error) {
	for _, variable := range variables {
		if path := os.Getenv(variable); path != "" && path != "none" {
			entries, err := hostfile.ReadFile(path)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", variable, err)
			}
			return entries, nil
		}
	}
	return nil, nil
}

// warnOfUncheckedHosts is for `volley bench check` when it starts its own ranks, so that a good result for this host is
// not taken for the allocation's.
func warnOfUncheckedHosts(warnings io.Writer) {
	if allocation, err := batch.Detect(); allocation != nil || err != nil {
		fmt.Fprintln(warnings, "volley: warning: this checks only this host; for the allocation, use `volley run -ppn 1 volley bench check`")
	}
}
