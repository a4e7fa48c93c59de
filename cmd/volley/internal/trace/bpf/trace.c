// The kernel's half of `volley trace`. After a change here, run `make generate`.

#include "calls.h"
#include "follow.h"
#include "sched.h"

// The kernel lets only programs under a licence that is compatible with its own read its structures.
char licence[] SEC("license") = "Dual BSD/GPL";
