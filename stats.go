package volley

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/observe/prof"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/sys"
)

var (
	monitorParam = param.New("monitor", "off",
		"Count the messages and bytes sent to each peer, for Stats.",
		param.Bool)
	monitorFileParam = param.New("monitor_file", "",
		"Turn monitor on, and write each rank's counts at Close to this path followed by .RANK.prof.",
		func(path string) (string, error) { return path, nil })
)

// Traffic counts what was sent. Sizes[0] counts empty messages, Sizes[k] those of 2^(k-1) to 2^k-1 bytes.
//
//	type Traffic struct {
//		Messages, Bytes uint64
//		Sizes           []uint64 // of length 64
//	}
type Traffic = core.Traffic

// ServerStats describes a server of package service.
//
//	type ServerStats struct {
//		Addresses []string
//		Methods   map[string]CallStats
//		Topics    map[string]TopicStats
//		Clients   []ConnStats
//	}
type ServerStats = core.ServerStats

// TopicStats describes a topic of a server.
//
//	type TopicStats struct {
//		Published   uint64 // messages
//		Subscribers int
//		PassedOver  uint64   // Reliable subscribers that had stopped reading
//		HeldBackBy  []string // the addresses of those that a publisher or Shutdown waits for now
//	}
type TopicStats = core.TopicStats

// ClientStats describes a client of package service.
//
//	type ClientStats struct {
//		ConnStats
//		Total       CallStats
//		Connections uint64 // that it has made
//		Obstacle    string // why it has none now
//	}
type ClientStats = core.ClientStats

// ConnStats describes a connection between a client and a server.
//
//	type ConnStats struct {
//		Address        string // the other end's
//		Transport      string // empty while there is no link
//		Calls, Streams int    // that are in flight, and open
//		Subscriptions  int
//	}
type ConnStats = core.ConnStats

// CallStats counts calls.
//
//	type CallStats struct {
//		Pending                  int    // that have not ended
//		Calls, Failed            uint64 // that have, and those of them that had an error
//		RequestBytes, ReplyBytes uint64 // of those that succeeded
//	}
type CallStats = core.CallStats

// Stats is a copy of a Process's counts.
type Stats struct {
	// User and Collective have the peers that this process has sent to, itself included. They are filled
	// while the parameter "monitor" is on.
	User, Collective map[Name]Traffic
	// Endpoints counts the other processes that this one is set up to send to.
	Endpoints int
	// UnexpectedBytes is the payload that has arrived, and waits for a receive.
	UnexpectedBytes int
	// Servers and Clients are those of package service that are open. They are always counted.
	Servers []ServerStats
	Clients []ClientStats

	sender *Name // nil unless it came from a Process
	calls  core.CallTotals
}

// Stats returns the counts so far. It may be called at any time, after Close too.
func (p *Process) Stats() Stats {
	self, usage := p.directory.Self(), p.layer.Inspect(nil)
	s := Stats{Endpoints: usage.Endpoints, UnexpectedBytes: usage.UnexpectedBytes, sender: &self}
	services, calls := p.links.ReportServices()
	s.Servers, s.Clients, s.calls = services.Servers, services.Clients, calls
	if p.monitor != nil {
		s.User, s.Collective = p.monitor.Traffic()
	}
	return s
}

// ResetStats starts the counts of traffic and of calls again from zero.
func (p *Process) ResetStats() {
	p.links.ResetServices()
	if p.monitor != nil {
		p.monitor.Reset()
	}
}

// WriteTo writes Open MPI's monitoring (.prof) format. That knows only the ranks of one job, so peers in others,
// and the calls of services, go in comments.
//
// Each line names the sender. So s must have come from [Process.Stats], though its fields may have been
// changed since; otherwise the error is [ErrInvalid].
func (s Stats) WriteTo(w io.Writer) (int64, error) {
	if s.sender == nil {
		return 0, processError("write_stats", core.Invalidf("these Stats did not come from a Process, so their sender is unknown"))
	}
	return bytes.NewReader(s.profile()).WriteTo(w)
}

func (s Stats) profile() []byte {
	return prof.AppendCalls(prof.Format(*s.sender, s.User, s.Collective), s.calls)
}

// profilePrefix checks monitor_file at the start, so that a long run does not end with nowhere to put its counts.
func profilePrefix(params param.Values) (string, error) {
	given := monitorFileParam.Get(params)
	if given == "" {
		return "", nil
	}
	prefix, err := filepath.Abs(given) // the program may change its directory
	if dir, name := filepath.Split(given); name == "" || name == "." || name == ".." {
		err = errors.New("want the start of a file's name, such as out/run")
	} else if err == nil {
		err = sys.MayWrite(dir + ".")
		if err != nil {
			err = fmt.Errorf("cannot write in %s: %w", filepath.Dir(prefix), err)
		}
	}
	if err != nil {
		return "", core.Invalidf("parameter monitor_file=%.200q: %w", given, err)
	}
	return prefix, nil
}

// writeProfile does what monitor_file asks for.
func (p *Process) writeProfile() error {
	prefix, self := p.profilePrefix, p.directory.Self()
	if prefix == "" {
		return nil
	}
	if p.parent != nil { // it has its parents' parameters, and ranks with the same numbers
		prefix = fmt.Sprintf("%s-%016x", prefix, self.Job)
	}
	return os.WriteFile(fmt.Sprintf("%s.%d.prof", prefix, self.Rank), p.Stats().profile(), 0o666)
}
