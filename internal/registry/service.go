package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/notice"
	"github.com/volley/volley/internal/param"
)

// The variables that locate a registry. They hold a secret, so they are not parameters, whose values get printed.
var (
	EnvServer = param.Reserve("server")          // set by the user, and read with [Resolve]
	EnvParent = param.Reserve("parent_registry") // for a job that was spawned outside volley's launcher
)

// Config is what a Service needs.
type Config struct {
	Network
	Channel *notice.Channel // among the job's ranks
	Tunnels notice.Tunnels  // since a value may be a port's address
	Rank    int
	Getenv  func(string) string

	// Launcher connects to volley's launcher. It is nil under any other.
	Launcher func() (*os.File, error)
}

// A Service is one process's access to its registry, wherever that is. It opens nothing until it is used.
type Service struct {
	*Client
	network  Network
	member   *member
	hub      *Hub
	launched bool // the launcher has the registry
	uri      *URI // the server or parent that has it; nil if the launcher or the job does

	mu     sync.Mutex
	relays map[bool]*Listener // for spawned jobs, by whether they are remote; nil once closed
}

// Start chooses the registry: the parent's, the launcher's, a server's, or else the job's own.
func Start(c Config) (*Service, error) {
	s := &Service{network: c.Network, relays: map[bool]*Listener{}}
	variable, where := EnvParent, "the parent job's registry at "
	if c.Getenv(EnvParent) == "" {
		variable, where, s.launched = EnvServer, "the registry server at ", c.Launcher != nil
	}
	s.member = newMember(notice.Private(c.Channel, c.Rank, c.Tunnels), c.Rank)
	switch text := strings.TrimSpace(c.Getenv(variable)); {
	case s.launched:
		s.hub = newRemoteHub("the launcher's registry", func(context.Context) (io.ReadWriteCloser, error) { return c.Launcher() })
	case text != "":
		u, err := Resolve(text)
		if err != nil {
			return nil, core.Invalidf("%s: %w", variable, err)
		}
		s.uri = &u
		s.hub = newRemoteHub(where+u.String(), func(ctx context.Context) (io.ReadWriteCloser, error) { return c.dial(ctx, u) })
	default:
		s.hub = NewHub(func(answer func(Message)) Uplink {
			s.member.answer = answer
			return s.member
		})
	}
	s.Client = s.hub.NewClient()
	return s, nil
}

// Changed handles a change in a peer's fate.
func (s *Service) Changed(name core.Name, fate core.Fate) { s.member.changed(name, fate) }

// Environ returns the variables that give a spawned job this registry. They hold a secret. Unless the
// children can reach the registry by themselves, this process relays for them until it closes.
func (s *Service) Environ(remote bool) ([]string, error) {
	if s.launched {
		return nil, nil
	}
	if s.uri != nil && (!remote || s.uri.leavesHost()) {
		return []string{EnvParent + "=" + s.uri.Reveal()}, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.relays == nil {
		return nil, core.ErrClosed
	}
	if s.relays[remote] == nil {
		relay, err := s.network.Listen(s.hub, remote)
		if err != nil {
			return nil, fmt.Errorf("offering the registry to a spawned job: %w", err)
		}
		s.relays[remote] = relay
	}
	return []string{EnvParent + "=" + s.relays[remote].URI.Reveal()}, nil
}

func (s *Service) closeRelays() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, relay := range s.relays {
		relay.Close()
	}
	s.relays = nil
}

// Close removes this process's names, and hands the registry over if it is the holder. The message layer must still be
// running. Call either Close or Abort, once.
func (s *Service) Close(patience *core.Patience) error {
	s.closeRelays()
	var keeper core.Name // of no job, unless the registry is in this one
	if !s.launched && s.uri == nil {
		keeper = s.member.channel.Group.Name(s.member.self)
	}
	return errors.Join(s.Client.Close(patience, keeper), s.hub.Close(), s.member.retire(patience))
}

// Abort closes the service without waiting or handing anything over.
func (s *Service) Abort() {
	s.closeRelays()
	_, _ = s.Client.Close(nil, core.Name{}), s.hub.Close() // neither can fail
	s.Release()
}

// Release follows Close, once the message layer has stopped. Until then other ranks are told that the registry has moved.
func (s *Service) Release() { s.member.channel.Close() }
