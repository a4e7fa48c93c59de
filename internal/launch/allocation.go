package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/volley/volley/internal/launch/hostfile"
	"github.com/volley/volley/internal/launch/placement"
	"github.com/volley/volley/internal/launch/spawn"
)

// An allocation is the hosts that the first job was given. It does not change.
type allocation struct {
	entries []hostfile.Entry
	local   map[string]bool // whether each of their names is this machine's
}

// newSpawned plans the job that a rank of parent on home has asked for, with the first job's settings.
func (a allocation) newSpawned(ctx context.Context, job Job, parent *planner, home placement.Host, words []string) (*launcher, error) {
	request, dir, err := spawn.ParseRequest(words)
	if err != nil {
		return nil, err
	}
	job.Env, job.FT, job.Programs = slices.Concat(job.Env, request.Env), job.FT || request.FT, nil
	// Its daemons know nothing of other jobs' ranks, and would bind to the same cores.
	job.Bind, job.WaitForDebugger, job.Stdin, job.spawned = BindNone, false, nil, true
	job.Dir, job.requesterDir = "", dir
	for _, c := range request.Commands {
		if c.Dir != "" && !filepath.IsAbs(c.Dir) {
			c.Dir = filepath.Join(dir, c.Dir)
		}
		job.Programs = append(job.Programs, Program{Path: parent.original(c.Path), Args: c.Args, N: c.N, Env: c.Env, Dir: c.Dir})
	}
	places, err := a.placeCommands(ctx, request.Commands, home, job.MapBy)
	if err != nil {
		return nil, err
	}
	job.Preload = job.Preload && slices.ContainsFunc(places, func(h placement.Host) bool { return !h.Local })
	planner, v := newPlanner(job)
	if v.status != 0 {
		return nil, errors.New(v.explanation())
	}
	return newLauncher(planner, places)
}

// placeCommands deals out each command's ranks among its own hosts, or puts them on home.
func (a allocation) placeCommands(ctx context.Context, commands []spawn.Command, home placement.Host, policy placement.Policy) (all []placement.Host, err error) {
	index, first := map[string]int{}, 0
	for _, c := range commands {
		entries, local := []hostfile.Entry{{Name: home.Name, User: home.User, Slots: 1}}, map[string]bool{home.Name: home.Local}
		if len(c.Hosts) > 0 {
			entries, local, err = a.resolve(ctx, c)
			if err != nil {
				return nil, err
			}
		}
		hosts, err := placement.Place(entries, local, c.N, policy)
		if err != nil {
			return nil, err
		}
		for _, h := range hosts {
			i, known := index[h.Key()]
			if !known {
				i, index[h.Key()] = len(all), len(all)
				all = append(all, placement.Host{Name: h.Name, User: h.User, Local: h.Local})
			}
			for _, rank := range h.Ranks {
				all[i].Ranks = append(all[i].Ranks, first+rank)
			}
		}
		first += c.N
	}
	return all, checkLimits(all)
}

// resolve returns a command's hosts. One that the first job was given keeps its user.
func (a allocation) resolve(ctx context.Context, c spawn.Command) (entries []hostfile.Entry, local map[string]bool, err error) {
	entries, err = c.Entries()
	if err != nil {
		return nil, nil, err
	}
	var unknown []hostfile.Entry
	for i, e := range entries {
		if _, known := a.local[e.Name]; !known {
			unknown = append(unknown, e)
		}
		for _, given := range a.entries {
			if strings.EqualFold(given.Name, e.Name) {
				entries[i].User = cmp.Or(entries[i].User, given.User)
			}
		}
	}
	local, err = placement.LocalNames(ctx, unknown)
	if err == nil {
		maps.Copy(local, a.local)
	}
	return entries, local, err
}

// queue launches a job once its hosts have room. It waits for the grace period, since the ranks that
// it replaces may still be on their way out.
func (s *supervisor) queue(r *spawnRequest) {
	s.queued = append(s.queued, r)
	s.admit()
	if slices.Contains(s.queued, r) {
		s.after(s.first.Grace, func() {
			if r.open() && !r.launched {
				r.close(fmt.Sprint(s.checkRoom(r.job)))
			}
			s.admit()
		})
	}
}

func (s *supervisor) admit() {
	s.queued = slices.DeleteFunc(s.queued, func(r *spawnRequest) bool {
		if r.open() && s.checkRoom(r.job) == nil {
			r.launch()
		}
		return r.launched || !r.open()
	})
}

// checkRoom fails if a job would take a host past its max_slots, with the ranks that now run there.
func (s *supervisor) checkRoom(job *launcher) error {
	running := map[string]int{}
	for _, l := range s.jobs {
		for _, h := range l.hosts {
			running[h.Key()] += len(h.Ranks) - h.exited
		}
	}
	limits := placement.Limits(s.allocation.entries, s.allocation.local)
	for _, h := range job.hosts {
		if limit := cmp.Or(limits[h.Key()], MaxRanks); running[h.Key()]+len(h.Ranks) > limit {
			return fmt.Errorf("host %s takes at most %d ranks, and has no room for %d beside the %d that run there", h.Name, limit, len(h.Ranks), running[h.Key()])
		}
	}
	return nil
}
