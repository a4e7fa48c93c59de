// Package ucx is the matching transport over UCX, which drives NVIDIA's adapters at full speed. It is empty
// without the build tag "ucx". The package is volley's own, and may change.
package ucx
