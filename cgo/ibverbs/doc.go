// Package ibverbs binds the part of rdma-core's libibverbs that volley uses. It decides nothing, and is empty
// without the build tag "verbs". The package is volley's own, and may change.
//
// Posting and polling take a batch, and cost one call into C and no allocation. Addresses are plain
// numbers: the caller keeps their memory in place for as long as the device may use it.
package ibverbs
