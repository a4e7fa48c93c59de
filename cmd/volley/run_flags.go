package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	_ "github.com/volley/volley" // declares the parameters
	"github.com/volley/volley/internal/launch"
	"github.com/volley/volley/internal/launch/hostfile"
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
	settings := slices.DeleteFunc(param.FromEnviron(append(os.Environ(), job.Env...)), func(s param.Setting) bool {
		return !strings.EqualFold(s.Name, "ft") && !strings.EqualFold(s.Name, "failure_timeout")
	})
	values, _, err := param.Resolve(settings...)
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

func (f variableFlag) environ(warnings io.Writer) (env []string) {
	for _, text := range f {
		if strings.Contains(text, "=") {
			env = append(env, text)
		} else if value, set := os.LookupEnv(text); set {
			env = append(env, text+"="+value)
		} else {
			fmt.Fprintf(warnings, "volley: warning: -x names %q, which is not set\n", text)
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

func addHostFlags(flags *flag.FlagSet, job *launch.Job) {
	used := ""
	readHostfile := func(path string) ([]hostfile.Entry, error) { return readFile(path, hostfile.Read) }
	for name, read := range map[string]func(string) ([]hostfile.Entry, error){"host": hostfile.ParseList, "hostfile": readHostfile} {
		flags.Func(name, "", func(text string) error {
			if used != "" && used != name {
				return errors.New("give --host or --hostfile, not both")
			}
			entries, err := read(text)
			used, job.Hosts = name, append(job.Hosts, entries...)
			return err
		})
	}
	flags.Var(&job.MapBy, "map-by", "")
	flags.Func("launch-agent", "", func(text string) error {
		job.Agent = strings.Fields(text)
		if len(job.Agent) == 0 {
			return errors.New("want a command, such as \"ssh -p 2222\"")
		}
		return nil
	})
	flags.Func("launch-timeout", "", setTime(&job.LaunchTimeout))
	flags.BoolVar(&job.Preload, "preload-binary", false, "")
}
