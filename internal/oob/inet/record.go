package inet

import (
	"encoding/binary"
	"errors"
	"net/netip"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/sys"
)

// A Record tells peers how to reach a process.
//
//	rails (1) | stack (16) | count (1) | count × ( IPv6 or IPv4-mapped address (16) | port (2, little-endian) )
type Record struct {
	Rails     int
	stack     sys.StackID
	Addresses []netip.AddrPort
}

const (
	recordHeadSize = 1 + len(sys.StackID{}) + 1
	addressSize    = 16 + 2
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
		if !dialable(ip) {
			return Record{}, errBadRecord
		}
		r.Addresses = append(r.Addresses, netip.AddrPortFrom(ip, binary.LittleEndian.Uint16(b[16:])))
	}
	return r, nil
}
