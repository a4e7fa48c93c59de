package mtl

import (
	"log/slog"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/param"
)

// A Component offers one kind of Transport. Each is in a package that a build tag turns on, and
// package pml lists it in a file with the same tag.
type Component struct {
	// Name is the word for it in the parameter "mtl", and its build tag.
	Name string

	// Priority ranks it on this machine. It looks for hardware in sysfs, and loads no library.
	// A component that is not above PriorityOB1 is opened only if a parameter asks for it.
	Priority func(param.Values) int

	// Ports, unless it is nil, names the RDMA ports that its priority rests on, as device:number. If verbs can use one of
	// them, the component too is opened only if a parameter asks for it.
	Ports func(param.Values) []string

	// Open loads the library and makes an endpoint. An error says why the transport is unavailable,
	// and leaves nothing to close. The next in rank is then tried.
	Open func(Config) (Transport, error)
}

// The priorities. A component must be above ob1's to be chosen by default.
const (
	PrioritySoftware = 10 // this machine has no adapter for it
	PriorityOB1      = 20
	PriorityHardware = 30 // it drives one of this machine's adapters
	PriorityOnlyWay  = 40 // and no other component drives that adapter well
)

// Config is what the library gives a transport.
type Config struct {
	Self   core.Name
	Peers  int // how many processes the job has, as a guide to sizing
	Params param.Values
	Logger *slog.Logger

	// Distributed says that peers may be on other hosts. If not, a transport keeps to this host,
	// unless its own parameters say otherwise.
	Distributed bool

	// Asked says that a parameter asked for cm. If not, Open fails unless it can use hardware.
	Asked bool

	// Ops bounds the operations that are pending at once.
	Ops int

	// Arena is mapped memory that holds the buffers of all short messages, and outlives Close.
	Arena []byte
}
