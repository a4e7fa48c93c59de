// Package ucp binds the tagged messages of UCX's libucp, which it loads at run time. It is empty without the
// build tag "ucx". The package is volley's own, and may change.
//
// UCX's callbacks are in C, and leave their results where Go reads them without a call. So a send
// costs one cgo call, a poll one, and a receive none: the next poll posts it. Nothing allocates.
// The caller keeps a buffer in place until its operation completes.
package ucp
