//go:build !linux

package checkup

// Run finds nothing, because all that it looks at is Linux's.
func Run() []Finding { return nil }

// RunProbeIfAsked does nothing.
func RunProbeIfAsked() {}
