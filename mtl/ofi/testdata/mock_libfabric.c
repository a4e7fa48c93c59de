// A libfabric.so.1 of version 1.MOCK_MINOR, or 2.0 without that variable. Any provider has two adapters, with two offers each.
// It prints what it is asked for, and opens nothing.
#include <rdma/fabric.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

uint32_t fi_version(void) {
	const char *minor = getenv("MOCK_MINOR");
	return minor ? FI_VERSION(1, atoi(minor)) : FI_VERSION(2, 0);
}

#define NEW(pointer) ((pointer) = calloc(1, sizeof *(pointer)))

// A copy shares its attributes, since nothing is ever freed.
struct fi_info *fi_dupinfo(const struct fi_info *from) {
	struct fi_info *info;
	NEW(info);
	if (from)
		return memcpy(info, from, sizeof *info);
	NEW(info->tx_attr), NEW(info->rx_attr), NEW(info->ep_attr), NEW(info->domain_attr), NEW(info->fabric_attr);
	return info;
}

void fi_freeinfo(struct fi_info *info) {}

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags, const struct fi_info *hints, struct fi_info **list) {
	if (version > fi_version())
		return -FI_ENOSYS;
	static char *domains[] = {"first", "first-worse", "second", "second-worse"};
	for (int i = 0; i < 4; i++, list = &(*list)->next) {
		struct fi_info *info = *list = fi_dupinfo(NULL);
		info->fabric_attr->prov_name = hints->fabric_attr->prov_name;
		info->fabric_attr->name = info->domain_attr->name = domains[i];
		info->fabric_attr->api_version = version;
		NEW(info->nic), NEW(info->nic->bus_attr);
		*info->nic->bus_attr = (struct fi_bus_attr){.bus_type = FI_BUS_PCI, .attr.pci = {0xfffe, 0xa + i / 2, 0x1b, 2}};
	}
	return 0;
}

int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context) {
	dprintf(1, "opening %s with API %d.%d\n", attr->name, FI_MAJOR(attr->api_version), FI_MINOR(attr->api_version));
	if (strcmp(attr->prov_name, "opx") == 0)
		dprintf(1, "FI_OPX_UUID=%s\n", getenv("FI_OPX_UUID"));
	return -FI_ENOMEM;
}

const char *fi_strerror(int code) { return strerror(code); }
