package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"iter"
	"path/filepath"
	"slices"
	"strings"

	"github.com/volley/volley/internal/launch"
	"github.com/volley/volley/internal/launch/hostfile"
	"github.com/volley/volley/internal/param"
)

// A runParser holds what the flags of a command line have said so far.
type runParser struct {
	runRequest
	flags       runFlagSet
	params      paramFlag
	variables   variableFlag
	serverURI   *string
	mapping     mappingFlags
	hostEntries int          // of all programs together
	scope       scope        // of the program that is being read
	program     programFlags // likewise
}

// A scope has the settings that are the job's before the first program, and a program's own after a ":".
type scope struct {
	hosts     hostFlags
	dir       string
	variables *variableFlag
}

// programFlags are for one program, wherever they stand.
type programFlags struct {
	n         int
	variables variableFlag
}

// parseRun reads the arguments of `volley run`, with any flags that another command adds to them.
func parseRun(args []string, warnings io.Writer, additions ...func(*flag.FlagSet)) (runRequest, error) {
	p := &runParser{flags: newRunFlagSet()}
	p.declare()
	for _, add := range additions {
		add(p.flags.FlagSet)
	}
	for words := range splitPrograms(args) {
		if err := p.addProgram(words, warnings); err != nil {
			return runRequest{}, err
		}
	}
	err := p.finish(warnings)
	return p.runRequest, err
}

// splitPrograms yields the words between lone colons.
func splitPrograms(args []string) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		for colon := slices.Index(args, ":"); colon >= 0; colon = slices.Index(args, ":") {
			if !yield(args[:colon]) {
				return
			}
			args = args[colon+1:]
		}
		yield(args)
	}
}

func (p *runParser) declare() {
	f := p.flags
	f.value("param", p.params.Set)
	f.BoolFunc("ft", "", func(text string) error { return p.params.Set("ft=" + text) })
	f.value("iface", func(name string) error { return p.params.Set("tcp_if=" + name) })
	f.boolean("tag-output l prepend-rank", &p.TagOutput)
	f.value("timeout", setTime(&p.Timeout))
	f.value("grace", setTime(&p.Grace))
	f.boolean("wait-for-debugger", &p.WaitForDebugger)
	f.boolean("dry-run do-not-launch", &p.dryRun)
	f.boolean("display-map", &p.showMap)
	f.value("display", p.setDisplay)
	f.value("server", func(text string) error {
		p.serverURI = &text
		return nil
	})
	f.value("launch-agent launcher-exec bootstrap-exec", p.setAgent)
	f.value("launcher bootstrap", p.setLauncher)
	f.value("launch-timeout", setTime(&p.LaunchTimeout))
	f.boolean("preload-binary", &p.Preload)
	f.action("allow-run-as-root q quiet", func() {}) // volley does not refuse root, and says nothing of its own
	p.mapping.declare(f)

	f = f.forAnyProgram()
	f.value("n np c", param.Into(&p.program.n, param.Int(1, launch.MaxJobRanks)))
	f.value("host H hosts hostlist", p.addHosts(&p.scope.hosts.listed, hostfile.ParseList))
	f.value("hostfile machinefile f", p.addHosts(&p.scope.hosts.filed, hostfile.ReadFile))
	f.value("wdir wd", func(dir string) error {
		p.scope.dir = dir
		return nil
	})
	f.value("x", func(text string) error { return p.scope.variables.Set(text) })
	for prefix, variables := range map[string]*variableFlag{"g": &p.variables, "": &p.program.variables} {
		f.pair(prefix+"env", variables.Set)
		f.value(prefix+"envlist", variables.addNames)
		f.action(prefix+"envall", variables.addAll)
	}
}

func (p *runParser) setAgent(text string) error {
	p.Agent = strings.Fields(text)
	if len(p.Agent) == 0 {
		return errors.New("want a command, such as \"ssh -p 2222\"")
	}
	return nil
}

// setLauncher takes Hydra's kind of agent, whose command -launcher-exec may give.
func (p *runParser) setLauncher(kind string) error {
	if kind != "ssh" && kind != "rsh" {
		return errors.New("want ssh or rsh; volley takes srun under Slurm by itself, and any other command from --launch-agent")
	}
	if p.Agent == nil {
		p.Agent = []string{kind}
	}
	return nil
}

func (p *runParser) setDisplay(list string) error {
	for word := range strings.SplitSeq(strings.ToLower(list), ",") {
		switch word {
		case "map":
			p.showMap = true
		case "bind", "binding", "bindings":
			p.mapping.report = true
		default:
			return errors.New("want map or bindings")
		}
	}
	return nil
}

// addProgram reads flags, a program and its arguments.
func (p *runParser) addProgram(words []string, warnings io.Writer) error {
	first := p.Programs == nil
	p.program, p.scope = programFlags{}, scope{variables: &p.program.variables}
	if first {
		p.scope.variables = &p.variables
	}
	words, err := p.flags.parse(words, first)
	if err != nil {
		return err
	}
	if len(words) == 0 {
		return errors.New("a program to run is missing")
	}
	program := launch.Program{Path: words[0], Args: words[1:], N: p.program.n, Env: p.program.variables.environ(warnings)}
	hosts, err := p.scope.hosts.entries()
	if err != nil {
		return err
	}
	if first {
		p.Hosts, p.Dir = hosts, p.scope.dir
	} else {
		program.Hosts, program.Dir = hosts, p.scope.dir
	}
	if program.Dir != "" {
		program.Dir, err = filepath.Abs(program.Dir)
	}
	p.Programs = append(p.Programs, program)
	return err
}

// finish works out what depends on several flags, or on the environment.
func (p *runParser) finish(warnings io.Writer) error {
	settings, err := p.params.environ()
	p.Env = warnOfUnknownParams(append(p.variables.environ(warnings), settings...), warnings)
	if err != nil {
		return err
	}
	for _, step := range []func(*launch.Job) error{shareParams, p.mapping.apply, findHosts, checkCounts, narrowDir} {
		if err := step(&p.Job); err != nil {
			return err
		}
	}
	p.server, err = findServer(p.serverURI, p.Env)
	return err
}

// checkCounts requires -n where there are no slots to fill.
func checkCounts(job *launch.Job) error {
	if job.Hosts != nil || job.Allocation != nil || job.MapBy.PerHost > 0 {
		return nil
	}
	for _, program := range job.Programs {
		if program.N == 0 && program.Hosts == nil {
			return fmt.Errorf("put -n and the number of ranks before %q", program.Path)
		}
	}
	return nil
}

// narrowDir makes the job's directory the first program's own if no other works in it, so that their hosts need not
// have it.
func narrowDir(job *launch.Job) (err error) {
	others := job.Programs[1:]
	if job.Dir == "" || len(others) == 0 || slices.ContainsFunc(others, func(p launch.Program) bool { return p.Dir == "" }) {
		return nil
	}
	job.Programs[0].Dir, err = filepath.Abs(job.Dir)
	job.Dir = ""
	return err
}
