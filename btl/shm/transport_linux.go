package shm

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/internal/sys/fdset"
)

type transport struct {
	config config
	host   btl.Host
	place  string
	board  *oob.Connector
	bell   *bell
	bellFD int

	// Guarded by the host's lock.
	sockets  *fdset.Set
	links    map[int]*link // by socket
	byBit    [bellBits][]*link
	attached uint32  // links so far
	active   []*link // the only ones that Poll looks at; the others ring the bell
	armed    bool
	stale    bool // active holds a link that is no longer active
	noticed  bool // a refusal of single copy has been logged
	shared   sys.Index[*btl.File]
}

// Open returns the record "SOCKET PLACE".
func (t *transport) Open(host btl.Host) (record []byte, err error) {
	t.host, t.place, t.links = host, place(), map[int]*link{}
	if t.config.ringSize == 0 {
		t.config.ringSize = 512 << 10
		if host.Peers > 4 {
			t.config.ringSize = 64 << 10
		}
	}
	if t.bell, t.bellFD, err = newBell(); err != nil {
		return nil, err
	}
	if t.sockets, err = fdset.New(); err != nil {
		t.releaseBell()
		return nil, err
	}
	// The random part keeps a stranger from taking the name first.
	address := fmt.Sprintf("@volley.%v.%s", host.Self, rand.Text()[:12])
	listener, err := net.Listen("unix", address)
	if err != nil {
		t.releaseBell()
		return nil, errors.Join(err, t.sockets.Close())
	}
	t.board = oob.NewConnector(oob.Config{Self: host.Self, Service: "shm", Logger: host.Logger, Secret: host.Secret, Join: t.join})
	t.board.Serve(listener)
	return []byte(address + " " + t.place), nil
}

// place names the kernel and the network namespace, which is where an abstract socket lives. It
// is empty without /proc.
func place() string {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, _ := os.Readlink("/proc/self/ns/net")
	if err != nil || namespace == "" {
		return ""
	}
	return strings.TrimSpace(string(boot)) + namespace
}

func (t *transport) Connect(ctx context.Context, peer btl.Name, record []byte) error {
	address, place, sound := strings.Cut(string(record), " ")
	if !sound || !strings.HasPrefix(address, "@volley.") {
		return fmt.Errorf("damaged record %.40q", record)
	}
	placed := place != "" && t.place != ""
	if placed && place != t.place {
		return errors.New("the peer is on another host, or in another network namespace")
	}
	err := t.board.Connect(ctx, oob.ConnID{Peer: peer}, []oob.Candidate{{Network: "unix", Address: address}})
	if !placed && errors.Is(err, btl.ErrGone) { // it may just be elsewhere
		return errors.New(err.Error())
	}
	return err
}

func (t *transport) Descriptor() int { return t.sockets.Descriptor() }

func (t *transport) Forget(peer btl.Name) { t.board.Forget(peer) }

func (t *transport) Close() error {
	t.board.Close()
	t.releaseBell()
	return t.sockets.Close()
}

func (t *transport) releaseBell() {
	t.bell.unmap()
	sys.Close(t.bellFD)
}

// Note says how long messages will move, for volley info.
func (t *transport) Note() string {
	const twoCopies = "long messages take two copies: "
	if !t.config.singleCopy {
		return twoCopies + "shm_single_copy is off"
	}
	probe := make([]byte, 1)
	if errno := crossCopy(readPeer, os.Getpid(), probe, uint64(sys.Address(t.bell.bytes()))); errno != 0 {
		return twoCopies + "process_vm_readv: " + errno.Error()
	}
	if scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope"); len(scope) > 0 && scope[0] != '0' {
		return "long messages may take two copies: kernel.yama.ptrace_scope is not 0"
	}
	return "long messages take one copy"
}
