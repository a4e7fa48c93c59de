//go:build ofi && linux

package pml

import "github.com/volley/volley/mtl/ofi"

func init() { components = append(components, ofi.Component) }
