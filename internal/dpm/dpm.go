// Package dpm is dynamic process management: spawn, connect, accept and disconnect. It exchanges the addresses of two
// groups of processes over a port or a bridge communicator.
package dpm

import (
	"context"
	"log/slog"
	"maps"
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
	Layer      pml.Layer
	Directory  *directory.Directory
	Notices    *notice.Dispatcher
	Params     param.Values
	Logger     *slog.Logger
	Timeout    time.Duration
	Heartbeats bool // the parameter ft
}

// A Service manages one process's connections to other jobs.
type Service struct {
	Config

	mu       sync.Mutex
	wide     bool // the transports listen for other hosts
	widenErr error
	holds    map[core.Name]int  // how many groups have each process of another job
	unheld   map[core.Name]bool // those that have none left, and are yet to be dropped
	ports    map[*Port]bool
	children map[uint64]spawn.Job // the spawned jobs that have not been released, by job ID
	closed   bool
}

// New returns a service that is connected to no other job.
func New(config Config) *Service {
	return &Service{
		Config: config, wide: config.Directory.Distributed(),
		holds: map[core.Name]int{}, unheld: map[core.Name]bool{}, ports: map[*Port]bool{}, children: map[uint64]spawn.Job{},
	}
}

// Hold keeps a group's members from being dropped until release is called.
func (s *Service) Hold(g core.Group) (release func()) {
	s.addHolds(g, 1)
	return func() { s.addHolds(g, -1) }
}

func (s *Service) addHolds(g core.Group, count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range s.foreigners(g) {
		s.holds[name] += count
		delete(s.unheld, name)
		if s.holds[name] == 0 {
			delete(s.holds, name)
			s.unheld[name] = true
		}
	}
}

func (s *Service) foreigners(g core.Group) []core.Name {
	job := s.Directory.Self().Job
	return slices.DeleteFunc(slices.Collect(g.All()), func(name core.Name) bool { return name.Job == job })
}

// Drop disconnects from the processes of other jobs that no group holds. It waits only for the links to members of g to end.
func (s *Service) Drop(ctx context.Context, g core.Group) error {
	s.mu.Lock()
	unheld := slices.Collect(maps.Keys(s.unheld))
	s.mu.Unlock()
	return s.Layer.Forget(ctx, slices.DeleteFunc(s.disconnect(unheld), func(name core.Name) bool { return !g.Has(name) }))
}

// disconnect starts to disconnect from those of names that no group holds, and returns them.
func (s *Service) disconnect(names []core.Name) []core.Name {
	s.mu.Lock()
	defer s.mu.Unlock()
	names = slices.DeleteFunc(names, func(name core.Name) bool { return s.holds[name] > 0 })
	s.Directory.Forget(names)
	s.Layer.Part(names)
	for _, name := range names {
		delete(s.unheld, name)
		if job := s.children[name.Job]; job != nil && !s.Directory.KnowsJob(name.Job) {
			job.Release()
			delete(s.children, name.Job)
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
