package checkup

import (
	"fmt"
	"io/fs"
	"net/netip"
	"path"
	"strconv"
	"strings"
)

// rdmaPorts describes the RDMA ports. It reads sysfs, so it works in a build without libibverbs. mayOpen returns an
// error if this user cannot open a device file.
func (m machine) rdmaPorts(mayOpen func(device string) error) (findings []Finding) {
	dirs, _ := fs.Glob(m, "sys/class/infiniband/*/ports/*") // the pattern is valid
	for _, dir := range dirs {
		device := strings.Split(dir, "/")[3]
		_, state, _ := strings.Cut(m.read(dir, "state"), ": ") // "4: ACTIVE"
		layer := m.read(dir, "link_layer")
		f := Finding{
			Name:    "RDMA port " + device + ":" + path.Base(dir),
			State:   fmt.Sprintf("%s, %s, %s", strings.ToLower(state), layer, m.read(dir, "rate")),
			Details: m.gids(dir, layer),
		}
		switch file := m.deviceFile(device); {
		case file == "":
			f.Advice = "It has no device for programs to use. Load the kernel module ib_uverbs."
		case mayOpen(file) != nil:
			f.Advice = fmt.Sprintf("/%s: %v. Install rdma-core's udev rules, or pass the device to the container.", file, mayOpen(file))
		case state == "INIT":
			f.Advice = "It has a link, but no subnet manager has set it up. Start one, such as opensm."
		case state != "ACTIVE":
			f.Advice = "If it should be in use, check its cable, and bring its network interface up."
		case len(f.Details) == 0:
			f.Advice = "It has no GID. On RoCE, give its network interface an address."
		}
		findings = append(findings, f)
	}
	return findings
}

func (m machine) deviceFile(device string) string {
	names, _ := fs.Glob(m, "sys/class/infiniband_verbs/*/ibdev") // the pattern is valid
	for _, name := range names {
		if m.read(name) == device {
			return "dev/infiniband/" + path.Base(path.Dir(name))
		}
	}
	return ""
}

// gids describes the entries of a port's table that are in use.
func (m machine) gids(port, layer string) (lines []string) {
	entries, _ := fs.ReadDir(m, path.Join(port, "gids"))
	for i := range entries {
		index := strconv.Itoa(i)
		gid, err := netip.ParseAddr(m.read(port, "gids", index))
		if raw := gid.As16(); err != nil || [8]byte(raw[8:]) == [8]byte{} { // an unused entry may still have its subnet's prefix
			continue
		}
		line := fmt.Sprintf("GID %d: %v", i, gid.Unmap())
		if layer == "Ethernet" {
			line += fmt.Sprintf(" (%s, %s)", strings.TrimPrefix(m.read(port, "gid_attrs/types", index), "IB/"), m.read(port, "gid_attrs/ndevs", index))
		}
		lines = append(lines, line)
	}
	return lines
}
