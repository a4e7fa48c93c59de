// Package checkup looks for the settings of a machine that make volley slow, or keep it from RDMA.
package checkup

// A Finding is the state of one thing.
type Finding struct {
	Name, State string
	Details     []string
	Advice      string // empty if all is well
}
