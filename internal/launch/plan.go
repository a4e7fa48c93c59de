package launch

import (
	"cmp"
	"crypto/rand"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"

	"github.com/volley/volley/internal/launch/agent"
	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/launch/daemon"
	"github.com/volley/volley/internal/launch/placement"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/pmi"
	"github.com/volley/volley/internal/sys/proc"
)

// pieceSize is small enough that the daemon keeps receiving messages, and does not time out, during a long copy.
const pieceSize = 128 << 10

// launcherParams are the parameters that the launcher and its routers read, from the ranks' environment.
var launcherParams = []string{"launch_radix", "tcp_if", "tcp_ports", "verbose"}

// A planner cuts a job into the parts that daemons are sent.
type planner struct {
	job       Job
	store     string
	programOf []int
	programs  []control.Program
	dir       string
	params    param.Values // those of launcherParams
	window    int          // for control.NewFlow

	// With Preload, the contents of this binary and of each program.
	self   []byte
	images map[int][]byte
}

// newPlanner reports a failure as an endReason with a status other than 0.
func newPlanner(job Job) (*planner, endReason) {
	p := &planner{job: job, store: pmi.OwnStore + rand.Text(), programOf: job.ProgramOf(), images: map[int][]byte{}}
	if job.FT {
		p.store = pmi.TolerantStore + rand.Text()
	}
	var err error
	p.params, err = param.ResolveSome(append(os.Environ(), job.Env...), launcherParams...)
	if err != nil {
		return nil, endReason{status: StatusUsage, err: strings.TrimPrefix(err.Error(), "volley: ")}
	}
	p.dir, err = filepath.Abs(job.Dir)
	if err != nil && job.Dir != "" {
		return nil, endReason{status: StatusUsage, err: err.Error()}
	}
	for number, program := range job.Programs {
		path := program.Path
		if program.Dir != "" && strings.Contains(path, "/") && !filepath.IsAbs(path) {
			path = filepath.Join(program.Dir, path)
		}
		if job.Preload {
			// A spawned program that is not here may be on its hosts, and is looked up there.
			if loaded, err := p.load(number, path); err == nil {
				path = loaded
			} else if !job.spawned {
				return nil, refused(daemon.CannotRun(program.Path, err))
			}
		}
		p.programs = append(p.programs, control.Program{Name: program.Path, Path: path, Args: program.Args, Env: program.Env, Dir: program.Dir})
	}
	if job.Preload {
		p.self, err = agent.OwnImage()
		if err != nil {
			return nil, endReason{status: control.StatusFailed, err: "cannot read volley to copy it: " + err.Error()}
		}
	}
	return p, endReason{}
}

// load reads a program, and returns its full path.
func (p *planner) load(number int, name string) (path string, err error) {
	if strings.Contains(name, "/") && !filepath.IsAbs(name) {
		// This host need not have the ranks' directory, nor the program in it.
		there := filepath.Join(cmp.Or(p.job.requesterDir, p.dir), name)
		if _, err := os.Stat(there); err == nil && filepath.IsAbs(there) {
			name = there
		}
	}
	path, err = exec.LookPath(name)
	if err != nil {
		return "", err
	}
	image, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	p.images[number] = image
	return filepath.Abs(path)
}

// original maps the path of a daemon's copy of a program back to the source, and returns any other path unchanged. A
// rank that spawns its own executable knows only the copy, which other hosts lack.
func (p *planner) original(path string) string {
	for number := range p.images {
		source := p.programs[number].Path
		dir, isCopy := strings.CutSuffix(path, "/"+daemon.CopyName(number, source))
		if isCopy && strings.HasPrefix(filepath.Base(dir), daemon.CopiesPrefix) {
			return source
		}
	}
	return path
}

// part returns a host's own part of the plan.
func (p *planner) part(host placement.Host, input control.Input) control.Part {
	part := control.Part{Ranks: map[int]int{}, Input: input}
	if p.job.NamesHosts() {
		part.HostName = host.Name
	}
	for _, rank := range host.Ranks {
		part.Ranks[rank] = p.programOf[rank]
	}
	return part
}

// orders returns what a daemon is sent first, with copies of the programs that it needs.
func (p *planner) orders(local bool, part control.Part, needs func(program int) bool) []control.Message {
	plan := control.Plan{
		Part: part, Store: p.store, Size: len(p.programOf), Programs: p.programs, Env: p.job.Env, Bind: p.job.Bind,
		Window: p.window, Timeout: p.job.Silence, Remote: !local, Copied: p.job.Preload && !local,
	}
	for _, sig := range ignorable {
		if signal.Ignored(sig) {
			plan.Ignored = append(plan.Ignored, proc.SignalName(sig))
		}
	}
	if !local || p.job.Dir != "" {
		plan.Dir, plan.DirOptional = p.dir, p.job.Dir == ""
	}
	if p.job.requesterDir != "" {
		plan.Dir, plan.DirOptional = p.job.requesterDir, true
	}
	switch {
	case local:
	case p.job.usesStep():
		plan.Env = append(agent.WithheldFromStep(), plan.Env...)
	default:
		plan.Env = append(inheritedParams(), plan.Env...)
	}
	orders := []control.Message{plan}
	for program, image := range p.images {
		if plan.Copied && needs(program) {
			for piece := range slices.Chunk(image, pieceSize) {
				orders = append(orders, control.File{Program: program, Bytes: piece})
			}
		}
	}
	return append(orders, control.Prepare{})
}

// inheritedParams returns the variables of this process that always go to other hosts.
func inheritedParams() (env []string) {
	for _, setting := range param.FromEnviron(os.Environ()) {
		env = append(env, param.EnvName(setting.Name)+"="+setting.Value)
	}
	return env
}
