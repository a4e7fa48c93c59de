package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
)

const versionUsage = `usage: volley version

Prints this program's version, the Go that built it, its platform, and its build tags if it has any.

Examples:
  volley version
  volley run --host a,b -n 2 volley version    # see that two hosts have the same
`

// release is set by `make dist`. Otherwise Go knows the version of the module or the checkout.
var release string

func versionCommand(args []string) int {
	if err := parseOnlyFlags(newFlags(), args); err != nil {
		return explain("version", versionUsage, err)
	}

	var stamped, tags string
	if build, ok := debug.ReadBuildInfo(); ok {
		stamped = build.Main.Version
		for _, setting := range build.Settings {
			if setting.Key == "-tags" {
				tags = " tags=" + setting.Value
			}
		}
	}
	fmt.Printf("volley %s %s %s/%s%s\n", cmp.Or(release, stamped, "(devel)"), runtime.Version(), runtime.GOOS, runtime.GOARCH, tags)
	return 0
}
