// Package checkup looks for machine settings that make volley slow, or that prevent RDMA.
package checkup

// A Finding is the state of one thing.
type Finding struct {
	Name, State string
	Details     []string
	Advice      string // empty if all is well
}
