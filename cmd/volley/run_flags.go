package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	_ "github.com/volley/volley" // declares the parameters
	"github.com/volley/volley/internal/launch"
	"github.com/volley/volley/internal/param"
)

// A paramFlag collects each --param name=value.
type paramFlag []param.Setting

func (f *paramFlag) Set(text string) error {
	name, value, found := strings.Cut(text, "=")
	name = strings.TrimSpace(name)
	if !found || name == "" {
		return errors.New("want name=value")
	}
	*f = append(*f, param.Setting{Name: name, Value: value})
	return nil
}

// environ checks the settings, and returns the variables that carry them to the ranks.
func (f paramFlag) environ() (env []string, err error) {
	if _, _, err := param.Resolve(f...); err != nil {
		return nil, withoutPrefix(err)
	}
	for _, setting := range f {
		env = append(env, param.EnvName(setting.Name)+"="+setting.Value)
	}
	return env, nil
}

// warnOfUnknownParams warns once for the whole job. It returns the ranks' environment, with a variable that stops them
// from warning again. The unknown names are still passed on, since the ranks' binary may know them.
func warnOfUnknownParams(rankEnv []string, warnings io.Writer) []string {
	environ := append(os.Environ(), rankEnv...)
	var names []param.Setting
	for _, s := range param.FromEnviron(environ) {
		names = append(names, param.Setting{Name: s.Name})
	}
	_, unknown, _ := param.Resolve(names...) // without values, none is wrong
	warnOf(param.Unreported(unknown, environ), warnings)
	if len(unknown) == 0 {
		return rankEnv
	}
	return append(rankEnv, param.Reported(unknown))
}

func warnOf(unknown []string, warnings io.Writer) {
	for _, name := range unknown {
		fmt.Fprintf(warnings, "volley: warning: unknown parameter %q; `volley info` lists them\n", name)
	}
}

// shareParams copies ft and failure_timeout, which the launcher needs too, from the ranks' environment into job.
func shareParams(job *launch.Job) error {
	values, err := param.ResolveSome(append(os.Environ(), job.Env...), "ft", "failure_timeout")
	if err != nil {
		return withoutPrefix(err)
	}
	job.FT, _ = param.Bool(values.Text("ft")) // Resolve has checked it
	job.Silence, err = failureTimeout(values)
	return err
}

func failureTimeout(values param.Values) (time.Duration, error) {
	return time.ParseDuration(strings.ToLower(values.Text("failure_timeout")))
}

// A variableFlag collects each -x NAME or -x NAME=value.
type variableFlag []string

func (f *variableFlag) Set(text string) error {
	if text == "" || text[0] == '=' {
		return errors.New("want NAME or NAME=value")
	}
	*f = append(*f, text)
	return nil
}

// addNames passes on the variables of a list with commas.
func (f *variableFlag) addNames(list string) error {
	for name := range strings.SplitSeq(strings.TrimSuffix(list, ","), ",") {
		if err := f.Set(strings.TrimSpace(name)); err != nil {
			return err
		}
	}
	return nil
}

// hostVariables begin the variables that would be wrong on another host, and volley's, which it passes on by its own rules.
var hostVariables = []string{
	"HOSTNAME=", "HOST=", "PWD=", "OLDPWD=", "TMPDIR=", "DISPLAY=", "SSH_", "XDG_RUNTIME_DIR=",
	"SLURM", "PMI_", "PMIX_", "OMPI_", "MPI_LOCAL", param.EnvName(""),
}

// addAll passes on the rest of the environment. Variables that are set by name win.
func (f *variableFlag) addAll() {
	all := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.Index(variable, "=") < 1 ||
			slices.ContainsFunc(hostVariables, func(prefix string) bool { return strings.HasPrefix(variable, prefix) })
	})
	*f = append(all, *f...)
}

func (f variableFlag) environ(warnings io.Writer) (env []string) {
	for _, text := range f {
		if strings.Contains(text, "=") {
			env = append(env, text)
		} else if value, set := os.LookupEnv(text); set {
			env = append(env, text+"="+value)
		} else {
			fmt.Fprintf(warnings, "volley: warning: cannot pass on %q, which is not set\n", text)
		}
	}
	return env
}

// setTime parses a positive time. A bare number is seconds, as it is to mpirun.
func setTime(to *time.Duration) func(string) error {
	return func(text string) (err error) {
		if _, err := strconv.ParseFloat(text, 64); err == nil {
			text += "s"
		}
		*to, err = time.ParseDuration(text)
		if err != nil || *to <= 0 {
			return errors.New("want a time above zero, such as 30, 500ms or 2h")
		}
		return nil
	}
}
