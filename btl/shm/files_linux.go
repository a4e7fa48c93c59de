package shm

import (
	"errors"
	"math"
	"os"
	"syscall"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/sys"
)

// A file's descriptor goes to a peer over the link's socket, attached to a fileByte. Both ends count those bytes, and
// the count is the file's number. A record that names a file is written to the ring only afterwards, so its reader
// finds the file waiting. If a file cannot be passed or mapped, its data is copied some other way.
//
//	unmap | number |    4 bytes: unmap that file

const (
	fileByte   = 1
	numberSize = 4

	// A longer file's page tables fill as it is used, so that mapping it does not hold the lock for long.
	maxPopulated = 16 << 20
)

type files struct {
	passed    map[*btl.File]uint32 // those of Alloc
	mapped    map[uint32][]byte
	untaken   map[uint32]int // a foreign server's descriptors
	sent, got uint32
	toUnmap   []uint32 // numbers of which the peer has yet to be told
}

// Share implements btl.Sharer.
func (t *transport) Share(f *btl.File) { t.shared.Add(f.Bytes, f) }

// Unshare implements btl.Sharer.
func (t *transport) Unshare(f *btl.File) {
	t.shared.Remove(f.Bytes)
	for _, l := range t.links {
		if number, passed := l.passed[f]; passed {
			delete(l.passed, f)
			l.toUnmap = append(l.toUnmap, number)
			l.schedule()
		}
	}
}

func (l *link) Shares(buf []byte) bool {
	_, _, shared := l.transport.shared.Find(buf)
	return shared
}

// pass returns the file's number, or 0 if the socket does not take it.
func (l *link) pass(f *btl.File) uint32 {
	number, _ := l.Pass(f.FD)
	return number
}

// Pass implements oob.Passer.
func (l *link) Pass(fd int) (number uint32, err error) {
	if l.Ending || l.sent == math.MaxUint32 {
		return 0, errShutDown
	}
	if err := sendFile(l.socket, fd); err != nil {
		return 0, os.NewSyscallError("sendmsg", err)
	}
	l.sent++
	return l.sent, nil
}

// mostUntaken is a number of files.
const mostUntaken = 64

var errNoFile = errors.New("the server's file has not arrived; see ulimit -n")

// Take implements oob.Passer.
func (l *link) Take(number uint32) (fd int, err error) {
	l.receiveFiles(number)
	fd, found := l.untaken[number]
	if !found {
		return -1, errNoFile
	}
	delete(l.untaken, number)
	return fd, nil
}

func (l *link) keepFile(fd int) {
	if oldest, found := l.untaken[l.got-mostUntaken]; found {
		sys.Close(oldest)
		delete(l.untaken, l.got-mostUntaken)
	}
	if l.untaken == nil {
		l.untaken = map[uint32]int{}
	}
	if fd >= 0 {
		l.untaken[l.got] = fd
	}
}

// locate says where the peer finds buf, and passes it the file if that is new to it.
func (l *link) locate(buf []byte) location {
	if f, offset, shared := l.transport.shared.Find(buf); shared {
		number := l.passed[f]
		if number == 0 {
			number = l.pass(f)
			if number == 0 {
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

// receiveFiles reads the socket up to that file. Only Poll may call it, since it may consume a wake-up byte.
func (l *link) receiveFiles(number uint32) {
	for read := true; read && l.got < number; {
		read, _ = l.readSocket()
	}
}

// file returns a mapped file by its number.
func (l *link) file(number uint32) []byte {
	l.receiveFiles(number)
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

// readSocket consumes some wake-up bytes and at most one file, since the kernel ends a read after each descriptor.
func (l *link) readSocket() (read, hungUp bool) {
	takesFiles := !l.foreign || l.dialed
	last, fd, errno := receiveBytes(l.socket, takesFiles)
	if errno == 0 && last == fileByte && takesFiles {
		l.got++
		if l.foreign {
			l.keepFile(fd)
			return true, false
		}
		l.mapFile(fd)
	}
	if fd >= 0 {
		sys.Close(fd)
	}
	return errno == 0, errno != 0 && errno != syscall.EAGAIN && errno != syscall.EINTR
}

func (l *link) mapFile(fd int) {
	memory, err := open(fd, func(size int) bool { return size > 0 }, func(size int) bool { return size <= maxPopulated })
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

func (l *link) takeUnmap(record []byte) error {
	if len(record) != numberSize {
		return errors.New("a damaged record about a file")
	}
	if memory := l.takeFile(le.Uint32(record)); memory != nil {
		sys.Unmap(memory)
	}
	return nil
}

// sendUnmaps leaves blocked set if it runs out of room.
func (l *link) sendUnmaps() (work int) {
	for ; len(l.toUnmap) > 0; work++ {
		record := le.AppendUint32(make([]byte, 0, numberSize), l.toUnmap[0])
		l.Reclaim()
		if !l.Out.Write(unmapRecord, record, nil) {
			l.wantRoom()
			if !l.Out.Write(unmapRecord, record, nil) {
				break
			}
		}
		l.toUnmap = l.toUnmap[1:]
		l.Notify()
	}
	return work
}

func (l *link) unmapFiles() {
	for _, memory := range l.mapped {
		sys.Unmap(memory)
	}
	for _, fd := range l.untaken {
		sys.Close(fd)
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
