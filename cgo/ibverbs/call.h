#include <stdint.h>

// The one argument of each function that posts or polls.
struct data_call { void *queue, *items; intptr_t count; };
