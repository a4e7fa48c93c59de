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
	config     config
	host       btl.Host
	stack      string
	connector  *oob.Connector
	doorbell   *doorbell
	doorbellFD int

	// Guarded by the host's lock.
	sockets       *fdset.Set
	links         map[int]*link // by socket
	byBit         [doorbellBits][]*link
	attached      uint32  // links so far
	active        []*link // the only ones that Poll looks at; the others ring the doorbell
	armed         bool
	stale         bool // active holds a link that is no longer active
	loggedRefusal bool // a refusal of single copy has been logged
	shared        sys.Index[*btl.File]
}

// Open returns a record with the socket's address, a space, and the network stack.
func (t *transport) Open(host btl.Host) (record []byte, err error) {
	t.host, t.stack, t.links = host, networkStack(), map[int]*link{}
	if t.config.ringSize == 0 {
		t.config.ringSize = 512 << 10
		if host.Peers > 4 {
			t.config.ringSize = 64 << 10
		}
	}
	t.doorbell, t.doorbellFD, err = newDoorbell()
	if err != nil {
		return nil, err
	}
	t.sockets, err = fdset.New()
	if err != nil {
		t.releaseDoorbell()
		return nil, err
	}
	// The random part keeps a stranger from taking the name first.
	address := fmt.Sprintf("@volley.%v.%s", host.Self, rand.Text()[:12])
	listener, err := net.Listen("unix", address)
	if err != nil {
		t.releaseDoorbell()
		return nil, errors.Join(err, t.sockets.Close())
	}
	t.connector = oob.NewConnector(oob.Config{
		Self: host.Self, Service: "shm", Logger: host.Logger, Secret: host.Secret, Join: t.join,
		Timeout: host.Timeout, Heartbeats: host.Heartbeats,
	})
	t.connector.Serve(listener)
	return []byte(address + " " + t.stack), nil
}

// networkStack names the kernel and the network namespace, which is where an abstract socket lives. It
// is empty without /proc.
func networkStack() string {
	boot, namespace, _ := strings.Cut(sys.NetworkStack(), "\n")
	if namespace == "" {
		return ""
	}
	return boot + namespace
}

func (t *transport) Connect(ctx context.Context, peer btl.Name, record []byte) error {
	address, stack, valid := strings.Cut(string(record), " ")
	if !valid || !strings.HasPrefix(address, "@volley.") {
		return fmt.Errorf("damaged record %.40q", record)
	}
	stacksKnown := stack != "" && t.stack != ""
	if stacksKnown && stack != t.stack {
		return oob.Mark(errors.New("the peer is on another host, or in another network namespace"), btl.ErrInapplicable)
	}
	err := t.connector.Connect(ctx, oob.ConnID{Peer: peer}, []oob.Candidate{{Network: "unix", Address: address, Local: true}})
	if !stacksKnown && errors.Is(err, btl.ErrGone) { // it may just be elsewhere
		return oob.Mark(errors.New(err.Error()), btl.ErrInapplicable)
	}
	return err
}

func (t *transport) Descriptor() int { return t.sockets.Descriptor() }

func (t *transport) Forget(peer btl.Name) { t.connector.Forget(peer) }

func (t *transport) Close() error {
	t.connector.Close()
	t.releaseDoorbell()
	return t.sockets.Close()
}

func (t *transport) releaseDoorbell() {
	t.doorbell.unmap()
	sys.Close(t.doorbellFD)
}

// Note says how long messages will move, for volley info.
func (t *transport) Note() string {
	const twoCopies = "long messages take two copies: "
	if !t.config.singleCopy {
		return twoCopies + "shm_single_copy is off"
	}
	probe := make([]byte, 1)
	if errno := crossCopy(readPeer, os.Getpid(), probe, uint64(sys.Address(t.doorbell.bytes()))); errno != 0 {
		return twoCopies + "process_vm_readv: " + errno.Error()
	}
	switch scope := sys.ReadText(os.DirFS("/"), "proc/sys/kernel/yama/ptrace_scope"); scope {
	case "", "0":
		return "long messages take one copy"
	case "1":
		return "long messages take one copy under `volley run`, and may take two elsewhere: kernel.yama.ptrace_scope is 1"
	default:
		return "long messages may take two copies: kernel.yama.ptrace_scope is " + scope
	}
}
