#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>

// The functions that libfabric exports. The rest are inline, and call through its objects.
struct volley_fi_library {
	__typeof__(fi_getinfo) *getinfo;
	__typeof__(fi_dupinfo) *dupinfo;
	__typeof__(fi_freeinfo) *freeinfo;
	__typeof__(fi_fabric) *fabric;
	__typeof__(fi_strerror) *strerror;
	__typeof__(fi_version) *version;
};
extern struct volley_fi_library volley_fi;

// An operation's context is the provider's to write to, under FI_CONTEXT or FI_CONTEXT2.
typedef struct {
	struct fi_context2 context;
	struct fid_mr *region;
} volley_fi_op;

typedef struct {
	int32_t op, error;
	uint64_t tag, length;
} volley_fi_completion;

enum { VOLLEY_FI_BATCH = 32 };

typedef struct {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *peers;
	struct fid_cq *queue;
	struct fid_ep *endpoint;
	int descriptor;
	int waitable;    // see Config.Waitable
	int tag_as_data; // see Config.TagAsData

	struct fid_mr *arena_region;
	uintptr_t arena, arena_size;

	volley_fi_op *ops;
	int op_count;
	int ready; // completions that have been read, and not yet reported
	volley_fi_completion completions[VOLLEY_FI_BATCH];
} volley_fi_endpoint;

int volley_fi_find(const char *provider, struct fi_info **list);
void volley_fi_free(struct fi_info *list);
const char *volley_fi_error(int code);

int volley_fi_open(volley_fi_endpoint *e, struct fi_info *info, char *name, int peers, const char **step);
int volley_fi_close(volley_fi_endpoint *e);
int volley_fi_address(volley_fi_endpoint *e, void *address, size_t *length);
int volley_fi_insert(volley_fi_endpoint *e, void *address, fi_addr_t *peer);

int volley_fi_inject(volley_fi_endpoint *e, fi_addr_t to, uint64_t tag, char *buf, size_t length);
int volley_fi_send(volley_fi_endpoint *e, int op, fi_addr_t to, uint64_t tag, uintptr_t buf, size_t length);
int volley_fi_recv(volley_fi_endpoint *e, int op, uint64_t tag, uint64_t ignore, uintptr_t buf, size_t length);
int volley_fi_cancel(volley_fi_endpoint *e, int op);
void volley_fi_poll(volley_fi_endpoint *e);
int volley_fi_trywait(volley_fi_endpoint *e);
