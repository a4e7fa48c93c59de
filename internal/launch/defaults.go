package launch

import (
	"cmp"
	"os"
	"time"

	"github.com/volley/volley/internal/launch/batch"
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
	if j.Registry == nil {
		j.Registry = registry.NewStore()
	}
	return j
}

func (j Job) launchTimeout() time.Duration {
	// A longer failure timeout lengthens the default by what an outage may then cost.
	longer := max(control.LauncherLimit(j.Silence)-control.LauncherLimit(defaultSilence), 0)
	return cmp.Or(j.LaunchTimeout, DefaultLaunchTimeout+longer)
}

// usesStep reports whether srun starts the daemons.
func (j Job) usesStep() bool {
	return j.Agent == nil && j.Allocation != nil && j.Allocation.Manager == batch.Slurm
}

// needsStep reports whether srun must start this machine's daemon too. A batch script already has all of its own node.
func (j Job) needsStep(hosts int) bool {
	_, inStep := os.LookupEnv("SLURM_STEP_ID")
	return j.usesStep() && (hosts > 1 || j.Allocation.Here == "" || inStep)
}

// agent returns nil if srun starts the daemons.
func (j Job) agent() []string {
	if j.Agent != nil || j.usesStep() {
		return j.Agent
	}
	return []string{defaultAgent}
}
