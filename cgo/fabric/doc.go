// Package fabric binds the part of libfabric that volley uses: reliable endpoints with tagged messages. It
// is empty without the build tag "ofi". The package is volley's own, and may change.
//
// The library is loaded on first use, and whatever may start a provider runs under [dl.Guard]. A
// send, a receive or a poll costs one cgo call and no allocation.
package fabric
