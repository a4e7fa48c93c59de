package pmi

import (
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/volley/volley/internal/sys"
)

func encodeTable(values map[string]string) (text []byte) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if !strings.HasSuffix(key, SecretKey) {
			text = append(text, key+" "+values[key]+"\n"...)
		}
	}
	return text
}

// passTable sends the table to the ranks that are volley's own, attached to one space, which their next line ignores.
func (s *Server) passTable() {
	var ranks []*fdReader
	var text []byte
	s.mu.Lock()
	for _, m := range s.members {
		if socket, local := m.notes.(*fdReader); local && !m.gone {
			ranks = append(ranks, socket)
		}
	}
	if ranks != nil {
		text = encodeTable(s.values)
	}
	s.mu.Unlock()
	if text == nil {
		return
	}
	memory, fd, err := sys.NewReadOnlyFile("volley-pmi", len(text))
	if err != nil {
		return
	}
	defer sys.Close(fd)
	copy(memory, text)
	sys.Unmap(memory)
	for _, socket := range ranks {
		_ = sys.SendFDs(socket, ' ', fd) // the rank can do without
	}
}

// receiveFrom returns a reader of conn that takes the tables which come with its bytes.
func (t *table) receiveFrom(conn io.Reader) io.Reader {
	if socket, inherited := conn.(*os.File); inherited {
		return tableReader{socket, t}
	}
	return conn
}

type tableReader struct {
	socket *os.File
	table  *table
}

func (r tableReader) Read(b []byte) (int, error) {
	n, fd, err := sys.ReadFD(r.socket, b)
	if fd < 0 {
		return n, err
	}
	defer sys.Close(fd)
	if size, err := sys.SealedSize(fd); err == nil {
		text, _ := sys.MapReadOnly(fd, size, false) // the rank can do without
		r.table.replace(text)
	}
	return n, err
}

func unmapTable(text []byte) { sys.UnmapPages(text) }
