package spawn

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/launch/placement"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/pmi"
	"github.com/volley/volley/internal/sys"
)

// childFD is a child's PMI socket, clear of the numbers that shell scripts use. The kill pipe follows it.
const childFD = 20

// local starts jobs as children of this process.
type local struct{}

func (local) Spawn(ctx context.Context, r Request) (Job, error) {
	if err := r.check(placement.MaxRanks); err != nil {
		return nil, err
	}
	for _, c := range r.Commands {
		if err := checkHere(ctx, c); err != nil {
			return nil, err
		}
	}
	j := newLocalJob(r)
	err := j.start(ctx, r)
	j.supervise()
	if err != nil {
		j.Kill()
		return nil, err
	}
	return j, nil
}

// checkHere refuses a command that cannot run on this host.
func checkHere(ctx context.Context, c Command) error {
	if c.Dir != "" {
		if _, err := os.Stat(c.Dir + "/."); err != nil {
			return fmt.Errorf("cannot work in %q: %w", c.Dir, errors.Unwrap(err))
		}
	}
	entries, err := c.Entries()
	if err != nil || entries == nil {
		return err
	}
	here, err := placement.LocalNames(ctx, entries)
	if err != nil {
		return err
	}
	for _, e := range entries {
		if !here[e.Name] || e.User != "" {
			login := placement.Host{Name: e.Name, User: e.User}.Login()
			return core.Invalidf("cannot spawn on %s: only a job that `volley run` started can spawn on another host", login)
		}
	}
	return nil
}

// start starts the ranks in one process group. None is reaped meanwhile, so the group lasts.
func (j *localJob) start(ctx context.Context, r Request) error {
	inherited := slices.Concat(inheritable(os.Environ()), r.Env)
	if err := j.killPipe.open(r.FT); err != nil {
		return err
	}
	for rank, program := range j.programs {
		if err := ctx.Err(); err != nil {
			return err
		}
		c := r.Commands[program]
		cmd := exec.Command(c.Path, c.Args...)
		cmd.Dir, cmd.Stdout, cmd.Stderr = c.Dir, os.Stdout, os.Stderr
		cmd.Env = inherited
		if c.Dir != "" {
			dir, _ := filepath.Abs(c.Dir) // programs ignore an empty PWD
			cmd.Env = append(slices.Clip(cmd.Env), "PWD="+dir)
		}
		cmd.Env = slices.Concat(cmd.Env, c.Env, pmi.Environ(childFD, rank, len(j.programs), rank, len(j.programs)))
		if err := j.startChild(cmd); err != nil {
			for errors.Unwrap(err) != nil {
				err = errors.Unwrap(err)
			}
			return fmt.Errorf("cannot run %q: %w", c.Path, err)
		}
	}
	return nil
}

func (j *localJob) startChild(cmd *exec.Cmd) error {
	ours, theirs, err := sys.SocketPair()
	if err != nil {
		return err
	}
	defer theirs.Close()
	cmd.ExtraFiles = append(make([]*os.File, childFD-3), theirs, j.killPipe.theirs)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: j.group}
	if err := cmd.Start(); err != nil {
		ours.Close()
		return err
	}
	j.children = append(j.children, &child{cmd: cmd, socket: ours, served: make(chan struct{})})
	if j.group != 0 {
		return nil
	}
	j.group = cmd.Process.Pid
	return j.killPipe.arm(j.group)
}

// launcherPrefixes begin the variables through which launchers give a process its place.
var launcherPrefixes = []string{
	"PMI_", "PMIX_", "OMPI_", "MPI_LOCAL", "HYDRA_", "HYDI_", "SLURM_", "FLUX_", "PALS_", "ALPS_APP_", "JSM_", "MP_CHILD=", "MPIRUN_",
	param.EnvName(""),
}

// inheritable returns an environment without this process's place in its own job. Of volley's
// variables, only the parameters are left.
func inheritable(environ []string) []string {
	params := param.FromEnviron(environ)
	environ = slices.DeleteFunc(environ, func(variable string) bool {
		has := func(prefix string) bool { return strings.HasPrefix(variable, prefix) }
		return slices.ContainsFunc(launcherPrefixes, has) && !has("SLURM_CONF=") // which Slurm's commands need
	})
	for _, setting := range params {
		environ = append(environ, param.EnvName(setting.Name)+"="+setting.Value)
	}
	return environ
}
