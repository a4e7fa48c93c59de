//go:build !race

// Package race tells the race detector about ordering that it cannot see.
package race

import "github.com/volley/volley/internal/core"

// Enabled reports whether the race detector is on.
const Enabled = false

// Send does nothing without the race detector.
func Send(core.Name) {}

// Receive does nothing without the race detector.
func Receive(core.Name) {}
