// Package sandbox runs several ranks in one OS process. It gives package volleytest control of a Process without the
// root package exporting anything for that.
package sandbox

// Modex is the capability of a modex whose ranks share one OS process. The environment describes that process and not
// the rank, so Init ignores it.
type Modex interface {
	// OnKill registers the function that makes the rank fail as a crash would. It returns false if the rank had ended.
	OnKill(kill func() bool)

	// Hostname returns the host that the process claims to be on, or "" for the real one.
	Hostname() string
}
