package wire

// A Key lets an adapter reach a window, or a buffer that is exposed:
//
//	| epoch: 4 | remote key: 4 | address: 8 | exposure: 8 |
type Key struct {
	Epoch, RemoteKey uint32 // it is good only on the link of that epoch, since a successor may use another device
	Address          uint64
	Exposure         uint64 // names the buffer at its owner; 0 for a window
}

const keySize = 24

// Append adds the key to b.
func (k Key) Append(b []byte) []byte {
	return le.AppendUint64(le.AppendUint64(le.AppendUint32(le.AppendUint32(b, k.Epoch), k.RemoteKey), k.Address), k.Exposure)
}

// ParseKey undoes Append.
func ParseKey(b []byte) (k Key, ok bool) {
	if len(b) != keySize {
		return k, false
	}
	return Key{le.Uint32(b), le.Uint32(b[4:]), le.Uint64(b[8:]), le.Uint64(b[16:])}, true
}
