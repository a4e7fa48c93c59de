// Preloaded, this lets libfabric's provider psm2 start on a host that has no Omni-Path adapter. It only answers the
// questions about hardware. With PSM2_DEVICES=self,shm, messages go through the real provider and the real libpsm2.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <glob.h>
#include <stdint.h>
#include <string.h>

// From psm2.h, which is in a package that nothing else needs.
enum { PSM2_OK = 0 };
enum { QUERY_NUM_UNITS = 0, QUERY_UNIT_STATUS = 2 };

enum { CONTEXTS = 16 };

// The provider looks for the adapter's device files.
int glob(const char *pattern, int flags, int (*on_error)(const char *, int), glob_t *found) {
	static const char devices[] = "/dev/hfi";
	__typeof__(glob) *next = dlsym(RTLD_NEXT, "glob");
	return next(strncmp(pattern, devices, strlen(devices)) == 0 ? "/dev/null" : pattern, flags, on_error, found);
}

// There is one unit, and it is active. The provider's other queries are for numbers of contexts.
int psm2_info_query(int query, void *answer, size_t count, void *arguments) {
	*(uint32_t *)answer = query == QUERY_NUM_UNITS || query == QUERY_UNIT_STATUS ? 1 : CONTEXTS;
	return PSM2_OK;
}

int psm2_ep_num_devunits(uint32_t *units) {
	*units = 1;
	return PSM2_OK;
}

// Without an adapter the first call fails in libpsm2's hardware layer, and the second succeeds.
int psm2_init(int *major, int *minor) {
	__typeof__(psm2_init) *next = dlsym(dlopen("libpsm2.so.2", RTLD_NOW), "psm2_init");
	return next(major, minor) == PSM2_OK ? PSM2_OK : next(major, minor);
}
