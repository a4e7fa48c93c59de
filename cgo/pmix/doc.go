// Package pmix is a thin binding of libpmix's client, built with the tag "pmix". Its calls block, and the
// library keeps one connection for the whole process. The package is volley's own, and may change.
package pmix
