//go:build !linux || !(amd64 || arm64)

package trace

import (
	"context"
	"errors"
)

var errPlatform = errors.New("tracing uses eBPF, and needs Linux on amd64 or arm64")

// A Tracer cannot be made on this platform.
type Tracer struct{}

// ForJob fails.
func ForJob() (*Tracer, error) { return nil, errPlatform }

// Attach fails.
func Attach([]int) (*Tracer, error) { return nil, errPlatform }

// Wait returns at once.
func (*Tracer) Wait(context.Context) {}

// Stop fails.
func (*Tracer) Stop([]Target) (Report, error) { return Report{}, errPlatform }

// Close does nothing.
func (*Tracer) Close() {}
