package launch

import (
	"cmp"
	"time"

	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/registry"
)

// The defaults for a Job's zero values.
const (
	DefaultGrace         = 3 * time.Second
	DefaultLaunchTimeout = 30 * time.Second
	defaultSilence       = 10 * time.Second
	defaultAgent         = "ssh"
)

func (j Job) withDefaults() Job {
	j.Grace = cmp.Or(j.Grace, DefaultGrace)
	j.Silence = cmp.Or(j.Silence, defaultSilence)
	// A longer failure timeout lengthens the default by what an outage may then cost.
	longer := max(control.LauncherLimit(j.Silence)-control.LauncherLimit(defaultSilence), 0)
	j.LaunchTimeout = cmp.Or(j.LaunchTimeout, DefaultLaunchTimeout+longer)
	if j.Registry == nil {
		j.Registry = registry.NewStore()
	}
	if j.Agent == nil {
		j.Agent = []string{defaultAgent}
	}
	return j
}
