// Package dl loads shared libraries at run time, and stops them from taking over Go's signal handlers. It is
// empty without the build tag "ofi" or "ucx". The package is volley's own, and may change.
//
// libfabric, UCX and what they load install handlers for SIGSEGV, SIGTERM and more, after which a nil
// dereference would kill the program instead of panicking. If they were linked, they would do so before main.
package dl
