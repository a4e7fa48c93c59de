package sys

import (
	"io/fs"
	"os"
	"strings"
)

// RDMADevices is where Linux describes the RDMA devices.
var RDMADevices = os.DirFS("/sys/class/infiniband")

// ActivePorts lists the ports that are up, as device:number.
func ActivePorts(devices fs.FS) (ports []string) {
	paths, _ := fs.Glob(devices, "*/ports/*/state") // the pattern is sound
	for _, path := range paths {
		if state, _ := fs.ReadFile(devices, path); strings.HasPrefix(string(state), "4:") { // "4: ACTIVE"
			parts := strings.Split(path, "/")
			ports = append(ports, parts[0]+":"+parts[2])
		}
	}
	return ports
}
