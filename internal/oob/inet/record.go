package inet

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/sys"
)

// A Record tells peers how to reach a process.
//
//	rails (1) | stack (16) | count (1) | count × ( IPv6 or IPv4-mapped address (16) | port (2) | speed (2) | named (1) )
//
// Numbers are little-endian.
type Record struct {
	Rails     int
	stack     sys.StackID
	Addresses []Address
}

// An Address is where a process listens.
type Address struct {
	netip.AddrPort
	preference
}

// A preference is what speaks for sending data through an address.
type preference struct {
	named bool // the user named the host by it
	speed speed
}

func isLoopback(a Address) bool { return a.Addr().IsLoopback() }

func indexOf(addresses []Address, ip netip.Addr) int {
	return slices.IndexFunc(addresses, func(a Address) bool { return a.Addr() == ip })
}

const (
	recordHeadSize = 1 + len(sys.StackID{}) + 1
	addressSize    = 16 + 2 + 2 + 1
	maxAddresses   = (btl.MaxRecord - recordHeadSize) / addressSize
)

var errBadRecord = errors.New("the peer's record is malformed")

// Encode returns the record as it is published.
func (r Record) Encode() []byte {
	b := append([]byte{byte(r.Rails)}, r.stack[:]...)
	b = append(b, byte(len(r.Addresses)))
	for _, address := range r.Addresses {
		ip := address.Addr().As16()
		b = binary.LittleEndian.AppendUint16(append(b, ip[:]...), address.Port())
		b = append(binary.LittleEndian.AppendUint16(b, uint16(address.speed)), byte(count(address.named)))
	}
	return b
}

// ParseRecord undoes Encode.
func ParseRecord(b []byte) (Record, error) {
	if len(b) < recordHeadSize {
		return Record{}, errBadRecord
	}
	r := Record{Rails: int(b[0]), stack: sys.StackID(b[1:])}
	count := int(b[recordHeadSize-1])
	b = b[recordHeadSize:]
	if r.Rails < 1 || r.Rails > MaxRails || count < 1 || count > maxAddresses || len(b) != count*addressSize {
		return Record{}, errBadRecord
	}
	for ; len(b) > 0; b = b[addressSize:] {
		ip := netip.AddrFrom16([16]byte(b)).Unmap()
		if !dialable(ip) || b[20] > 1 {
			return Record{}, errBadRecord
		}
		at := netip.AddrPortFrom(ip, binary.LittleEndian.Uint16(b[16:]))
		r.Addresses = append(r.Addresses, Address{at, preference{b[20] == 1, speed(binary.LittleEndian.Uint16(b[18:]))}})
	}
	return r, nil
}
