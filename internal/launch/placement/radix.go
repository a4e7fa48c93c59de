package placement

import "github.com/volley/volley/internal/param"

// Radix is for the launcher. It is declared here so that ranks, which inherit it, know its name.
var Radix = param.New("launch_radix", "32",
	`The most hosts that "volley run" talks to. A job with more has a tree of them, with this many children each; 1 makes a chain.`, param.Int(1, 1<<20))
