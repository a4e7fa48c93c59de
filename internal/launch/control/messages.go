// Package control is the channel between a launcher and one of its daemons.
//
// It runs over the daemon's standard input and output, so the launch agent authenticates it, and
// either side sees the other's death as end of file. The daemon writes a greeting, and the rest is
// a gob stream in each direction:
//
//	launcher                          daemon
//	Plan, File..., Prepare      ->
//	                            <-    Ready or Refusal
//	Start                       ->
//	                           <->    whatever the job needs
//	                            <-    Done
//	end of file                 ->    kills what is left, and exits
//
// In a tree, the daemon's channel leads to its host's router, which passes the same messages on.
package control

import (
	"encoding/gob"
	"time"

	"github.com/volley/volley/internal/launch/bind"
	"github.com/volley/volley/internal/pmi"
	"github.com/volley/volley/internal/registry"
)

// version changes whenever a message does.
const version = 5

// A Message is one of the types that are registered below.
type Message any

// Register lets channels carry more types of message, each under a name. Call it only in init.
func Register(messages map[string]Message) {
	for name, m := range messages {
		gob.RegisterName(name, m)
	}
}

func init() {
	Register(map[string]Message{
		"plan": Plan{}, "file": File{}, "prepare": Prepare{}, "start": Start{}, "signal": Signal{}, "kill": Kill{},
		"release": Release{}, "value": Value{}, "evict": Evict{}, "lost": Lost{}, "ping": PingAll{}, "unresponsive": Unresponsive{},
		"ready": Ready{}, "refusal": Refusal{}, "started": Started{}, "wrapped": Wrapped{},
		"entered": Entered{}, "left": Left{}, "fetch": Fetch{}, "failed": Failed{}, "exited": Exited{}, "done": Done{},
		"closed": Closed{}, "note": Note{}, "data": Data{}, "credit": Credit{}, "heartbeat": heartbeat{},
		"registry": registry.Message{},
	})
}

// Exit statuses that come from volley. They follow the shell and timeout(1).
const (
	StatusFailed    = 1
	StatusUsage     = 2
	StatusTimeout   = 124
	StatusCannotRun = 126
	StatusNotFound  = 127
	StatusSignal    = 128 // plus the signal's number
)

// A Plan is a job, as one host is to run it.
type Plan struct {
	Part
	Store       string    // the name of the job's PMI store
	Size        int       // of the whole job
	Programs    []Program // all the job's, by number
	Env         []string  // additions to the daemon's own
	Dir         string    // empty for the daemon's own
	DirOptional bool      // a host that lacks Dir does without
	Bind        bind.Binding
	Ignored     []string      // the signals that ranks start with ignored
	Window      int           // for NewFlow
	Timeout     time.Duration // the parameter failure_timeout
	Remote      bool          // the channel carries heartbeats, since a network lies between the daemon and the launcher
	Copied      bool          // the daemon's binary and the programs are copies, in a directory of their own
}

// A Part is what differs between the plans of a job's other hosts.
type Part struct {
	Ranks    map[int]int // the number of the program that each of the host's ranks runs
	HostName string      // as the user named this host; empty if the user named none
	Input    Input
}

// Runs reports whether a rank of the host runs a program.
func (p Part) Runs(program int) bool {
	for _, own := range p.Ranks {
		if own == program {
			return true
		}
	}
	return false
}

// A Program is a command line.
type Program struct {
	Name string // argv[0]
	Path string // to look up, unless Files bring the program
	Args []string
	Env  []string // after the plan's
	Dir  string   // in place of the plan's
}

// An Input says where rank 0's standard input comes from.
type Input int

// The inputs.
const (
	NoInput      Input = iota
	HandedInput        // the daemon's descriptor InputFD
	RelayedInput       // Data
)

// InputFD is where a daemon on the launcher's host finds a HandedInput.
const InputFD = 3

// What the launcher sends.
type (
	// A File is the next piece of a program.
	File struct {
		Program int
		Bytes   []byte
	}

	// Prepare has the daemon check that it can carry out the plan.
	Prepare struct{}

	// Start starts the ranks.
	Start struct{}

	// A Signal is for each rank's process group. It goes by name, since systems differ in numbers.
	Signal struct {
		Name   string
		Ending bool // start no more ranks
	}

	// Kill ends every process of the job.
	Kill struct{}

	// Release ends the barrier.
	Release struct{}

	// Evict kills a rank that has not closed.
	Evict struct {
		Rank int
		What string // for its Fault, unless it turns out to have died by itself
	}

	// Lost is news of ranks that the job goes on without.
	Lost struct{ Ranks []int }

	// PingAll has the daemon ping every rank from now on, and not only those that are in Close.
	PingAll struct{}

	// A Value answers a Fetch.
	Value struct {
		Key, Text string
		Found     bool
	}
)

// What a daemon sends.
type (
	// Ready answers Prepare.
	Ready struct{}

	// A Refusal says why ranks cannot be started.
	Refusal struct {
		Status int
		Why    string
	}

	// Started gives a rank's process.
	Started struct{ Rank, PID int }

	// Wrapped gives the process that has taken a rank, if that is not the one started.
	Wrapped struct{ Rank, PID int }

	// Entered says that a rank is in the barrier.
	Entered struct {
		Rank int
		Puts map[string]string
	}

	// Left says that a rank will enter no further barrier.
	Left struct {
		Rank   int
		Joined bool
	}

	// Closed says that a rank has finished in good order, though its process may go on.
	Closed struct{ Rank int }

	// Unresponsive says that a rank has left a ping unanswered for too long.
	Unresponsive struct {
		Rank             int
		Silence, Timeout time.Duration
	}

	// Fetch asks for a value in the job's store.
	Fetch struct{ Key string }

	// Failed reports a rank's first fault.
	Failed struct {
		Fault pmi.Fault
		After []int // ranks that are known to have gone before it, and may be the cause
	}

	// Exited says that a rank has ended. If it failed, that was said before.
	Exited struct{ Rank int }

	// Done says that the job has no process left on the host, and that all its output is sent.
	Done struct{}
)

// A Stream is a standard stream.
type Stream int

// The streams.
const (
	Stdin Stream = iota
	Stdout
	Stderr
	streams
)

// What either sends.
type (
	// Data is a rank's input or output. With no bytes it is the end of the input.
	Data struct {
		Stream Stream
		Job    int // for the launcher to fill in
		Rank   int
		Bytes  []byte
	}

	// A Note is from a rank, or for one.
	Note struct {
		Rank int
		Note pmi.Note
	}

	// Credit says that some Data has been passed on.
	Credit struct {
		Stream Stream
		Bytes  int
	}

	heartbeat struct{}
)
