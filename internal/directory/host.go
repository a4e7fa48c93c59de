package directory

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/sandbox"
	"github.com/volley/volley/internal/sys"
)

const hostKey = "host"

// A Host is where a process runs. Its record is:
//
//	| ID (8, little-endian) | name |
type Host struct {
	ID   core.HostID
	Name string // only for people to read: two hosts can have one name, and one host several
}

func (h Host) encode() []byte {
	return append(binary.LittleEndian.AppendUint64(nil, uint64(h.ID)), h.Name...)
}

func parseHost(record []byte) (Host, error) {
	if len(record) < 8 {
		return Host{}, errors.New("the record of its host is malformed")
	}
	return Host{core.HostID(binary.LittleEndian.Uint64(record)), string(record[8:])}, nil
}

// findHost identifies the kernel and the network namespace, which is as far as the socket of shared memory reaches.
// Copies of a running virtual machine agree on both, so it adds the first address.
func (d *Directory) findHost() (Host, error) {
	name, err := os.Hostname()
	identity := fmt.Sprint(sys.NetworkStack(), firstAddress())
	if sandboxed, ok := d.modex.(sandbox.Modex); ok && sandboxed.Hostname() != "" {
		name, identity = sandboxed.Hostname(), sandboxed.Hostname()
	}
	sum := sha256.Sum256([]byte(identity))
	return Host{core.HostID(binary.LittleEndian.Uint64(sum[:])), name}, err
}

// firstAddress returns the first that other hosts could use, or nil. Later ones come and go with containers and tunnels.
func firstAddress() net.IP {
	addresses, _ := net.InterfaceAddrs() // a sandbox that forbids this does so for all its processes
	for _, address := range addresses {
		if subnet, ok := address.(*net.IPNet); ok && subnet.IP.IsGlobalUnicast() {
			return subnet.IP
		}
	}
	return nil
}

// OwnHost returns this process's host.
func (d *Directory) OwnHost() Host {
	host, _ := d.ownHost() // Form reports the error
	return host
}

// Host returns a peer's host, and remembers it.
func (d *Directory) Host(ctx context.Context, peer core.Name) (Host, error) {
	if host, known := d.remembered(peer); known {
		return host, nil
	}
	record, err := d.Record(ctx, peer, hostKey)
	if err != nil {
		return Host{}, err
	}
	host, err := parseHost(record)
	if err == nil {
		d.remember(peer, host)
	}
	return host, err
}

// KnownHost returns the name of a peer's host where Host would not wait, and is otherwise empty.
func (d *Directory) KnownHost(peer core.Name) string {
	host, _ := d.remembered(peer)
	return host.Name
}

func (d *Directory) remembered(peer core.Name) (host Host, known bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	host, known = d.hosts[peer]
	return host, known
}

func (d *Directory) remember(peer core.Name, host Host) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.hosts[peer] = host
}
