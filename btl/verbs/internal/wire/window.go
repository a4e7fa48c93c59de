package wire

import "encoding/binary"

// A WindowKey lets an adapter reach a window:
//
//	| address: 8 | key: 4 |
type WindowKey struct {
	Address uint64
	Key     uint32
}

const windowKeySize = 12

// Encode returns the key's bytes.
func (k WindowKey) Encode() []byte {
	return binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(nil, k.Address), k.Key)
}

// ParseWindowKey undoes Encode.
func ParseWindowKey(b []byte) (WindowKey, error) {
	if len(b) != windowKeySize {
		return WindowKey{}, ErrCorrupt
	}
	return WindowKey{binary.LittleEndian.Uint64(b), binary.LittleEndian.Uint32(b[8:])}, nil
}
