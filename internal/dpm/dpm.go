// Package dpm is dynamic process management: spawn, connect, accept and disconnect. It exchanges the addresses of two
// groups of processes over a port or a bridge communicator.
package dpm

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/directory"
	"github.com/volley/volley/internal/launch/spawn"
	"github.com/volley/volley/internal/notice"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/pml"
)

// Config is what a Service needs.
type Config struct {
	Layer     pml.Layer
	Directory *directory.Directory
	Notices   *notice.Dispatcher
	Params    param.Values
	Logger    *slog.Logger
	Timeout   time.Duration
}

// A Service manages one process's connections to other jobs.
type Service struct {
	Config

	mu       sync.Mutex
	wide     bool // the transports listen for other hosts
	widenErr error
	holds    map[*core.Group]bool
	ports    map[*Port]bool
	children map[uint64]spawn.Job // the spawned jobs that have not been released, by job ID
	closed   bool
}

// New returns a service that is connected to no other job.
func New(config Config) *Service {
	return &Service{
		Config: config, wide: config.Directory.Distributed(),
		holds: map[*core.Group]bool{}, ports: map[*Port]bool{}, children: map[uint64]spawn.Job{},
	}
}

// Hold keeps a group's members from being dropped until release is called.
func (s *Service) Hold(g core.Group) (release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.holds[&g] = true
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.holds, &g)
	}
}

// Drop disconnects from the processes of other jobs that no group holds, and waits for their links to end.
func (s *Service) Drop(ctx context.Context) error {
	return s.Layer.Forget(ctx, s.disconnect(s.Directory.Foreigners()))
}

// disconnect starts to disconnect from those of names that no group holds, and returns them.
func (s *Service) disconnect(names []core.Name) []core.Name {
	s.mu.Lock()
	defer s.mu.Unlock()
	for held := range s.holds {
		names = slices.DeleteFunc(names, held.Has)
	}
	s.Directory.Forget(names)
	s.Layer.Part(names)
	left := s.Directory.Foreigners()
	for id, job := range s.children {
		if !slices.ContainsFunc(left, func(name core.Name) bool { return name.Job == id }) {
			job.Release()
			delete(s.children, id)
		}
	}
	return names
}

// Close closes the ports, and calls end for each job that this process spawned and has not released.
func (s *Service) Close(end func(spawn.Job)) {
	s.mu.Lock()
	ports, children := s.ports, s.children
	s.ports, s.children, s.closed = nil, nil, true
	s.mu.Unlock()
	for port := range ports {
		port.Close()
	}
	for _, job := range children {
		end(job)
	}
}

func (s *Service) isWide() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.wide
}

func (s *Service) widen() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return core.ErrClosed
	} else if !s.wide {
		s.wide, s.widenErr = true, s.Layer.Widen()
	}
	return s.widenErr
}
