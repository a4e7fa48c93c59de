package cm

import "github.com/volley/volley/btl"

var _ btl.Registrar = (*Layer)(nil)

// Register implements btl.Registrar, for a transport that is an mtl.Registrar. It takes the lock. Windows are left to the
// links, which carry their traffic.
func (l *Layer) Register(memory []byte, use btl.Use) (taken bool, err error) {
	if use != btl.ForMessages || !l.worthRegistering(memory) {
		return false, nil
	}
	l.Engine.Lock()
	defer l.Engine.Unlock()
	if l.transport == nil {
		return false, nil
	}
	err = l.registrar.Register(memory)
	return err == nil, err
}

// Deregister implements btl.Registrar. It takes the lock.
func (l *Layer) Deregister(memory []byte) {
	if !l.worthRegistering(memory) {
		return
	}
	l.Engine.Lock()
	defer l.Engine.Unlock()
	if l.transport != nil {
		l.registrar.Deregister(memory)
	}
}

// worthRegistering is false for a block whose messages are all copied.
func (l *Layer) worthRegistering(memory []byte) bool {
	return l.registrar != nil && len(memory) > l.limits.Unaided
}
