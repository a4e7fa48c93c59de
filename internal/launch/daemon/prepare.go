package daemon

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/oob/inet"
)

// store appends a piece to a program. Programs are sent only to a daemon that was itself copied. They go in its
// temporary directory, which the script that started it removes.
func (d *daemon) store(piece control.File) error {
	path, begun := d.paths[piece.Program]
	if !begun {
		self, err := os.Executable()
		if err != nil {
			return err
		}
		path = filepath.Join(filepath.Dir(self), CopyName(piece.Program, d.Programs[piece.Program].Path))
		if err := os.Mkdir(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		d.paths[piece.Program] = path
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o700)
	if err != nil {
		return err
	}
	_, err = file.Write(piece.Bytes)
	return errors.Join(err, file.Close())
}

// CopyName is where a program that was sent is kept, within the daemon's directory.
func CopyName(program int, path string) string {
	return filepath.Join(strconv.Itoa(program), filepath.Base(path))
}

// prepare takes on the ranks' directory and environment, and finds their programs from there.
func (d *daemon) prepare() control.Message {
	refuse := func(status int, format string, args ...any) control.Message {
		return control.Refusal{Status: status, Why: fmt.Sprintf(format, args...)}
	}
	if d.copyErr != nil {
		return refuse(control.StatusCannotRun, "cannot store the program: %v", d.copyErr)
	}
	env := slices.Concat(d.Env, []string{inet.EnvNamed + "=" + d.namedAddresses()})
	if d.Dir != "" {
		if err := os.Chdir(d.Dir); err == nil {
			env = append([]string{"PWD=" + d.Dir}, env...)
		} else if !d.DirOptional {
			return refuse(control.StatusUsage, "cannot work in %q: %v", d.Dir, errors.Unwrap(err))
		}
	}
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		if err := os.Setenv(name, value); err != nil {
			return refuse(control.StatusUsage, "cannot set %q: %v", name, err)
		}
	}
	for _, r := range d.ranks {
		if dir := d.Programs[r.program].Dir; dir != "" {
			if _, err := os.Stat(dir + "/."); err != nil {
				return refuse(control.StatusUsage, "cannot work in %q: %v", dir, errors.Unwrap(err))
			}
		}
		if d.paths[r.program] == "" {
			path, err := exec.LookPath(d.Programs[r.program].Path)
			if err != nil {
				return CannotRun(d.Programs[r.program].Name, err)
			}
			d.paths[r.program] = path
		}
	}
	var err error
	d.cpus, err = d.Bind.Assign(len(d.ranks))
	if err != nil {
		return refuse(control.StatusUsage, "%v", err)
	}
	return control.Ready{}
}

// CannotRun explains why a program did not start.
func CannotRun(name string, cause error) control.Refusal {
	for errors.Unwrap(cause) != nil {
		cause = errors.Unwrap(cause)
	}
	r := control.Refusal{Status: control.StatusCannotRun, Why: fmt.Sprintf("cannot run %q: %v", name, cause)}
	switch {
	case errors.Is(cause, exec.ErrNotFound):
		r.Status = control.StatusNotFound
		if _, statErr := os.Stat(name); statErr == nil {
			r.Why += fmt.Sprintf("; for the one in this directory write %q", "./"+name)
		}
	case errors.Is(cause, fs.ErrNotExist):
		r.Status = control.StatusNotFound
	case errors.Is(cause, syscall.EMFILE):
		r.Why += "; each rank takes 4 descriptors, so raise ulimit -n"
	}
	return r
}
