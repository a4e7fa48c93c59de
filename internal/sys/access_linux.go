package sys

import "golang.org/x/sys/unix"

// MayReadWrite returns an error if this user may not open a file for reading and writing. It does not open the file.
func MayReadWrite(path string) error { return unix.Access(path, unix.R_OK|unix.W_OK) }

// ReadProcessMemory fills into, which must not be empty, from an address in another process.
func ReadProcessMemory(pid int, address uintptr, into []byte) error {
	local := unix.Iovec{Base: &into[0]}
	local.SetLen(len(into))
	_, err := unix.ProcessVMReadv(pid, []unix.Iovec{local}, []unix.RemoteIovec{{Base: address, Len: len(into)}}, 0)
	return err
}
