//go:build ucx && linux && cgo

package pml

import "github.com/volley/volley/mtl/ucx"

func init() { components = append(components, ucx.Component) }
