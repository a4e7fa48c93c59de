package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/volley/volley/internal/launch"
	"github.com/volley/volley/internal/plain"
	"github.com/volley/volley/internal/registry"
)

// newFlags returns a flag set that prints nothing, since explain does the printing.
func newFlags() *flag.FlagSet {
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	return flags
}

// parseOnlyFlags is for a command that takes no other arguments.
func parseOnlyFlags(flags *flag.FlagSet, args []string) error {
	if err := flags.Parse(args); err != nil || flags.NArg() == 0 {
		return err
	}
	return fmt.Errorf("unexpected argument %.80q", flags.Arg(0))
}

// parseMixed reads flags that may come after the other arguments, and returns those.
func parseMixed(flags *flag.FlagSet, args []string) (others []string, err error) {
	for ; ; args = flags.Args()[1:] {
		if err := flags.Parse(args); err != nil || flags.NArg() == 0 {
			return others, err
		}
		others = append(others, flags.Arg(0))
	}
}

// extensionOf returns a file name's extension in lower case, without the dot.
func extensionOf(path string) string {
	return strings.ToLower(strings.TrimPrefix(filepath.Ext(path), "."))
}

// exitStatus prints a command's error, if there is one, and returns the exit status.
func exitStatus(command string, err error) int {
	if err == nil {
		return 0
	}
	printError(command, err)
	return 1
}

// printError keeps escape codes, as a file's name may have, from the terminal. It prints nothing for nil.
func printError(command string, err error) {
	if err != nil {
		fmt.Fprintf(os.Stderr, "volley %s: %s\n", command, plain.Lines(err.Error()))
	}
}

// explain answers a command line that asked for help or was wrong, and returns the exit status.
func explain(command, usage string, err error) int {
	if errors.Is(err, flag.ErrHelp) {
		fmt.Print(usage)
		return 0
	}
	printError(command, errors.New(registry.Redact(err.Error())))
	fmt.Fprintf(os.Stderr, "`volley %s -h` lists the flags, with examples.\n", command)
	return launch.StatusUsage
}

// readFile opens a file for read, which gets its name for errors.
func readFile[T any](path string, read func(name string, r io.Reader) (T, error)) (none T, err error) {
	file, err := os.Open(path)
	if err != nil {
		return none, err
	}
	defer file.Close()
	return read(path, file)
}
