// Volley starts parallel jobs, and measures and describes the transports that they use.
package main

import (
	"fmt"
	"io"
	"os"

	"github.com/volley/volley/cmd/volley/internal/checkup"
	"github.com/volley/volley/internal/launch"
)

// Each command takes the arguments after its name, and returns the exit status.
var commands = []struct {
	name, summary string
	run           func(args []string) int
}{
	{"run", "start a job", runCommand},
	{"trace", "run a job, and report what delayed each rank", traceCommand},
	{"server", "hold a registry for several jobs", serverCommand},
	{"bench", "measure latency, bandwidth and start-up, and plot the results", benchCommand},
	{"report", "show who sent how much to whom", reportCommand},
	{"info", "check this machine, and list the transports and the parameters", infoCommand},
	{"version", "print the version", versionCommand},
}

func main() {
	launch.RunHelperIfAsked()
	checkup.RunProbeIfAsked()
	os.Exit(dispatch(os.Args[1:]))
}

func dispatch(args []string) int {
	if len(args) == 0 {
		printCommands(os.Stderr)
		return launch.StatusUsage
	}
	for _, command := range commands {
		if command.name == args[0] {
			return command.run(args[1:])
		}
	}
	switch args[0] {
	case "-version", "--version":
		return versionCommand(args[1:])
	case "help", "-h", "-help", "--help":
		if len(args) > 1 && args[1] != "-h" {
			return dispatch(append(args[1:], "-h"))
		}
		printCommands(os.Stdout)
		return 0
	}
	fmt.Fprintf(os.Stderr, "volley: unknown command %q\n", args[0])
	printCommands(os.Stderr)
	return launch.StatusUsage
}

func printCommands(w io.Writer) {
	fmt.Fprint(w, "usage: volley COMMAND [arguments]\n\n")
	for _, command := range commands {
		fmt.Fprintf(w, "  %-8s %s\n", command.name, command.summary)
	}
	fmt.Fprint(w, `
"volley help COMMAND" describes a command.

Examples:
  volley info
  volley bench latency
  volley run -n 4 ./app
`)
}
