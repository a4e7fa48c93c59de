// Package ofi is the matching transport over libfabric, the Open Fabrics Interfaces. It reaches Omni-Path,
// EFA and Slingshot, and is empty without the build tag "ofi". The package is volley's own, and may change.
package ofi
