package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/volley/volley/btl/builtin"
	"github.com/volley/volley/cmd/volley/internal/checkup"
	"github.com/volley/volley/internal/launch"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/plain"
)

const infoUsage = `usage: volley info

Checks this machine's CPU quota, cross-memory access, locked-memory limit and RDMA ports, and says
what to do about each that is amiss. Lists the transports, with the reason for any that is
unavailable, and every parameter, with the value that it has in this environment.

Examples:
  volley info
  VOLLEY_BTL=^shm volley info                              # try a setting
  volley run --host a,b --tag-output -n 2 volley info      # as ranks find their hosts
`

func infoCommand(args []string) int {
	if err := parseOnlyFlags(newFlags(), args); err != nil {
		return explain("info", infoUsage, err)
	}
	values, unknown, err := resolveParams(param.FromEnviron(os.Environ()))
	if err != nil {
		printError("info", err)
		fmt.Fprintln(os.Stderr, "Change or unset its VOLLEY_ variable.")
		return launch.StatusUsage
	}
	for _, name := range param.Unreported(unknown, os.Environ()) {
		fmt.Fprintf(os.Stderr, "volley: warning: unknown parameter %q in the environment\n", name)
	}
	text := describeMachine(checkup.Run()) + describeTransports(builtin.Survey(values)) + "\n" + describeParams(values)
	_, err = io.WriteString(os.Stdout, plain.Lines(text))
	return exitStatus("info", err)
}

// resolveParams checks settings as Init would in this program.
func resolveParams(settings []param.Setting) (values param.Values, unknown []string, err error) {
	values, unknown, err = param.Resolve(settings...)
	if err == nil {
		_, err = builtin.Choose(values, nil)
	}
	return values, unknown, withoutPrefix(err)
}

// withoutPrefix strips "volley: " from an error of the library, since the command prints its own name.
func withoutPrefix(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(strings.TrimPrefix(err.Error(), "volley: "))
}

func describeMachine(findings []checkup.Finding) string {
	if len(findings) == 0 {
		return ""
	}
	var text strings.Builder
	text.WriteString("This machine. A line that starts with ! says what is amiss.\n\n")
	for _, f := range findings {
		fmt.Fprintf(&text, "  %-20s %s\n", f.Name, f.State)
		for _, detail := range f.Details {
			fmt.Fprintf(&text, "      %s\n", detail)
		}
		if f.Advice != "" {
			fmt.Fprintf(&text, "    ! %s\n", strings.ReplaceAll(f.Advice, ". ", ".\n      "))
		}
	}
	return text.String() + "\n"
}

func describeTransports(reports []builtin.Report) string {
	var text strings.Builder
	text.WriteString("Transports. Of those that reach a peer, the most exclusive are used.\n\n")
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "  NAME\tEXCLUSIVITY\tSTATE")
	for _, r := range reports {
		state := "available"
		if r.Err != nil {
			state = "unavailable: " + r.Err.Error()
		}
		if r.Note != "" {
			state += " (" + r.Note + ")"
		}
		fmt.Fprintf(table, "  %s\t%d\t%s\n", r.Name, r.Exclusivity, state)
	}
	_ = table.Flush() // writing to a strings.Builder cannot fail
	return text.String()
}

func describeParams(values param.Values) string {
	var text strings.Builder
	text.WriteString("Parameters. Set one with VOLLEY_<NAME>, --param name=value or WithParam.\n\n")
	for _, row := range param.Rows() {
		fmt.Fprintf(&text, "  %s = %q (default %q)\n      %s\n", row.Name, values.Text(row.Name), row.Default, row.Help)
	}
	return text.String()
}
