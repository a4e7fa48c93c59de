package shm

import (
	"errors"
	"math"
	"syscall"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/sys"
)

// A file goes to a peer over the link's socket, with a byte that tells it from a knock. Both ends count
// those bytes, and so know a file by its number. Whatever names one is written to the ring afterwards,
// so its reader finds the file waiting. Where a file cannot be passed or mapped, data goes another way.
//
//	forget | number |    4 bytes: unmap that file

const (
	fileByte   = 1
	numberSize = 4

	// A longer file's page tables fill as it is used, so that mapping it does not hold the lock for long.
	mostPopulated = 16 << 20
)

type files struct {
	passed    map[*btl.File]uint32 // those of Alloc
	mapped    map[uint32][]byte
	sent, got uint32
	forgotten []uint32 // numbers of which the peer has yet to be told
}

// Share implements btl.Sharer.
func (t *transport) Share(f *btl.File) { t.shared.Add(f.Bytes, f) }

// Unshare implements btl.Sharer.
func (t *transport) Unshare(f *btl.File) {
	t.shared.Remove(f.Bytes)
	for _, l := range t.links {
		if number, passed := l.passed[f]; passed {
			delete(l.passed, f)
			l.forgotten = append(l.forgotten, number)
			l.addChore()
		}
	}
}

func (l *link) Shares(buf []byte) bool {
	_, _, shared := l.transport.shared.Find(buf)
	return shared
}

// pass returns the file's number, or 0 if the socket does not take it.
func (l *link) pass(f *btl.File) uint32 {
	if l.Ending || l.sent == math.MaxUint32 || sendFile(l.socket, f.FD) != nil {
		return 0
	}
	l.sent++
	return l.sent
}

// locate says where the peer finds buf, and passes it the file if that is new to it.
func (l *link) locate(buf []byte) location {
	if f, offset, shared := l.transport.shared.Find(buf); shared {
		number := l.passed[f]
		if number == 0 {
			if number = l.pass(f); number == 0 {
				return location{address: uint64(sys.Address(buf))}
			}
			if l.passed == nil {
				l.passed = map[*btl.File]uint32{}
			}
			l.passed[f] = number
		}
		return location{file: number, address: uint64(offset)}
	}
	return location{address: uint64(sys.Address(buf))}
}

// A location is an offset in a file, or with file 0 an address in a process.
type location struct {
	address uint64
	file    uint32
}

const locationSize = 8 + numberSize

func (at location) append(b []byte) []byte {
	return le.AppendUint32(le.AppendUint64(b, at.address), at.file)
}

func parseLocation(b []byte) location { return location{le.Uint64(b), le.Uint32(b[8:])} }

// file is only for Poll, since it may take a knock that was to wake this process.
func (l *link) file(number uint32) []byte {
	for l.got < number {
		if read, _ := l.readSocket(); !read {
			break
		}
	}
	return l.mapped[number]
}

// resolve returns length bytes of one of the peer's files, or nil.
func (l *link) resolve(at location, length int) []byte {
	file := l.file(at.file)
	if at.address > uint64(len(file)) || length > len(file)-int(at.address) {
		return nil
	}
	return file[at.address:][:length]
}

// readSocket takes some knocks, and at most one file: the kernel ends a read after each.
func (l *link) readSocket() (read, hungUp bool) {
	last, fd, errno := receiveKnocks(l.socket)
	if errno == 0 && last == fileByte {
		l.got++
		l.mapFile(fd)
	}
	if fd >= 0 {
		sys.Close(fd)
	}
	return errno == 0, errno != 0 && errno != syscall.EAGAIN && errno != syscall.EINTR
}

func (l *link) mapFile(fd int) {
	memory, err := open(fd, func(size int) bool { return size > 0 })
	if err != nil {
		l.transport.host.Logger.Debug("volley: a peer's memory cannot be mapped, so its data takes two copies", "error", err)
		return
	}
	if l.mapped == nil {
		l.mapped = map[uint32][]byte{}
	}
	l.mapped[l.got] = memory
}

// takeFile gives the caller the mapping of a file.
func (l *link) takeFile(number uint32) []byte {
	memory := l.file(number)
	delete(l.mapped, number)
	return memory
}

func (l *link) takeForget(record []byte) error {
	if len(record) != numberSize {
		return errors.New("a damaged record about a file")
	}
	if memory := l.takeFile(le.Uint32(record)); memory != nil {
		sys.Unmap(memory)
	}
	return nil
}

// sendForgets leaves blocked set if it runs out of room.
func (l *link) sendForgets() (work int) {
	for ; len(l.forgotten) > 0; work++ {
		record := le.AppendUint32(make([]byte, 0, numberSize), l.forgotten[0])
		if !l.Out.Write(forgetRecord, record, nil) {
			if l.wantRoom(); !l.Out.Write(forgetRecord, record, nil) {
				break
			}
		}
		l.forgotten = l.forgotten[1:]
		l.Notify()
	}
	return work
}

func (l *link) unmapFiles() {
	for _, memory := range l.mapped {
		sys.Unmap(memory)
	}
	l.files = files{}
}

// Grant implements btl.Granter.
func (l *link) Grant(f *btl.File) []byte {
	if number := l.pass(f); number != 0 {
		return le.AppendUint32(nil, number)
	}
	return nil
}

// Map implements btl.Mapper.
func (l *link) Map(key []byte) []byte {
	if l.memory == nil || len(key) != numberSize {
		return nil
	}
	return l.takeFile(le.Uint32(key))
}
