package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/volley/volley/internal/launch/hostfile"
	"github.com/volley/volley/internal/launch/placement"
	"github.com/volley/volley/internal/launch/spawn"
)

// An allocation is the hosts that the first job was given. It does not change.
type allocation struct {
	names  hostNames
	users  map[string]string // by hostfile.Key
	limits map[string]int    // by placement.Host.Key
}

func newAllocation(names hostNames, request placement.Request, result placement.Result) allocation {
	names.known = request.Local
	a := allocation{names: names, users: map[string]string{}, limits: result.Limits}
	for _, e := range allEntries(request) {
		if e.User != "" {
			a.users[hostfile.Key(e.Name)] = e.User
		}
	}
	return a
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
	places, err := a.placeCommands(ctx, request.Commands, home, job.MapBy.Order)
	if err != nil {
		return nil, err
	}
	job.Preload = job.Preload && (job.needsStep(len(places)) || slices.ContainsFunc(places, func(h placement.Host) bool { return !h.Local }))
	planner, v := newPlanner(job)
	if v.status != 0 {
		return nil, errors.New(v.explanation())
	}
	return newLauncher(planner, places)
}

// placeCommands deals out each command's ranks among its own hosts, or puts them on home. A host that the first job was
// given keeps its user.
func (a allocation) placeCommands(ctx context.Context, commands []spawn.Command, home placement.Host, order placement.Order) ([]placement.Host, error) {
	request := placement.Request{Mapping: placement.Mapping{Order: order, Afresh: true}}
	for _, c := range commands {
		entries, err := c.Entries()
		if err != nil {
			return nil, err
		}
		for i, e := range entries {
			entries[i].User = cmp.Or(e.User, a.users[hostfile.Key(e.Name)])
		}
		if entries == nil {
			entries = []hostfile.Entry{{Name: home.Name, User: home.User, Slots: 1}}
		}
		request.Programs = append(request.Programs, placement.Program{N: c.N, Hosts: entries})
	}
	request, err := a.names.resolve(ctx, request)
	if err != nil {
		return nil, err
	}
	result, err := placement.Place(request)
	return result.Hosts, err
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
	for _, h := range job.hosts {
		if limit := cmp.Or(s.allocation.limits[h.Key()], MaxRanks); running[h.Key()]+len(h.Ranks) > limit {
			return fmt.Errorf("host %s takes at most %d ranks, and has no room for %d beside the %d that run there", h.Name, limit, len(h.Ranks), running[h.Key()])
		}
	}
	return nil
}
