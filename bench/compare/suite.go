package main

import (
	"context"
	"embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

const module = "github.com/volley/volley"

//go:embed c
var sources embed.FS

// A library is volley or an MPI, in one configuration.
type library struct {
	name    string
	program string
	// launcher returns the command that starts a group's ranks, or nil to skip the group.
	launcher  func(g group) []string
	oneThread bool // skip cases with many threads, which would take it minutes
}

// A suite is all the programs that have been built. Its first library is volley.
type suite struct {
	dir, floor string
	libraries  []library
}

func (f *suite) build(ctx context.Context, compilers []string) error {
	if err := os.CopyFS(f.dir, sources); err != nil {
		return err
	}
	f.libraries = []library{{name: "volley", program: filepath.Join(f.dir, "ranks"), launcher: func(g group) []string {
		return []string{filepath.Join(f.dir, "volley"), "run", "-n", strconv.Itoa(g.ranks), "--bind-to", g.bindTo, "--param", "btl=" + g.transport}
	}}}
	for _, compiler := range compilers {
		if err := f.addMPI(ctx, compiler); err != nil {
			return fmt.Errorf("%w\nInstall an MPI and its headers, such as Debian's libopenmpi-dev or libmpich-dev, or name one with -mpi", err)
		}
	}
	f.floor = filepath.Join(f.dir, "floor")
	if _, err := output(ctx, compilers[0], "-O2", filepath.Join(f.dir, "c", "floor.c"), "-o", f.floor); err != nil {
		return err
	}
	_, err := output(ctx, "go", "build", "-buildvcs=false", "-o", f.dir, module+"/cmd/volley", module+"/bench/compare/ranks")
	return err
}

// addMPI builds the C program with compiler. It uses the mpiexec in the same directory, with the same suffix.
func (f *suite) addMPI(ctx context.Context, compiler string) error {
	compiler, err := exec.LookPath(compiler)
	if err != nil {
		return err
	}
	dir, file := filepath.Split(compiler)
	mpiexec, program := dir+strings.Replace(file, "mpicc", "mpiexec", 1), filepath.Join(f.dir, fmt.Sprint("mpi", len(f.libraries)))
	if _, err := output(ctx, compiler, "-O2", "-pthread", filepath.Join(f.dir, "c", "ranks.c"), "-o", program); err != nil {
		return err
	}
	name, err := output(ctx, program)
	if err != nil {
		return err
	}
	name = strings.TrimSpace(name)
	if slices.ContainsFunc(f.libraries, func(c library) bool { return c.name == name }) {
		name += fmt.Sprintf(" (%d)", len(f.libraries))
	}
	if !strings.HasPrefix(name, "Open MPI") {
		f.libraries = append(f.libraries, library{name: name, program: program, launcher: otherMPI(mpiexec, strings.HasPrefix(name, "MPICH"))})
		return nil
	}
	f.libraries = append(f.libraries, library{name: name, program: program, launcher: openMPI(mpiexec, false)})
	parts, err := output(ctx, dir+strings.Replace(strings.TrimSuffix(file, ".openmpi"), "mpicc", "ompi_info", 1), "--parsable")
	if strings.Contains(parts, "mca:pml:ucx:") {
		f.libraries = append(f.libraries, library{name: name + " with UCX", program: program, launcher: openMPI(mpiexec, true), oneThread: true})
	}
	return err
}

func openMPI(mpiexec string, ucx bool) func(group) []string {
	return func(g group) []string {
		command := []string{mpiexec, "--allow-run-as-root", "-n", strconv.Itoa(g.ranks), "--bind-to", g.bindTo, "--mca", "btl_tcp_if_include", "lo"}
		if g.ranks > 2 {
			command = append(command, "--oversubscribe")
		}
		switch {
		case !ucx: // version 5 still knows its sm by version 4's name
			return append(command, "--mca", "pml", "ob1", "--mca", "btl", "self,"+strings.Replace(g.transport, "shm", "vader", 1))
		case g.wholeJob():
			return nil
		}
		return append(command, "--mca", "pml", "ucx", "--mca", "pml_ucx_tls", "any", "--mca", "pml_ucx_devices", "any",
			"-x", "UCX_TLS=self,"+strings.Replace(g.transport, "shm", "sm", 1))
	}
}

// otherMPI skips the TCP groups, since there is no portable way to choose TCP. It also skips oversubscribed ones, which
// take minutes because MPICH never yields the CPU.
func otherMPI(mpiexec string, hydra bool) func(group) []string {
	return func(g group) []string {
		if g.transport == "tcp" || g.ranks > max(runtime.NumCPU(), 2) || g.name == "threads" {
			return nil
		}
		command := []string{mpiexec, "-n", strconv.Itoa(g.ranks)}
		if hydra {
			command = append(command, "-iface", "lo", "-bind-to", g.bindTo)
		}
		return command
	}
}
