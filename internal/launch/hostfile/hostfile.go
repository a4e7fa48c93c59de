// Package hostfile reads lists of hosts, as Open MPI, Hydra and resource managers spell them.
package hostfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
)

// Limits on what is read.
const (
	MaxHosts   = 4096 // that a job may use, and that the ranges of one list or file may name
	MaxSlots   = 1 << 16
	MaxEntries = 128 * MaxHosts // some files have a line for each slot

	maxBytes = 16 << 20
	maxLine  = 1 << 20 // without its comments
)

const (
	listForm = "[user@]host[:slots]"
	lineForm = listForm + " [slots=N] [max_slots=N] [user=NAME]"
)

// ErrNoHosts is the error for a file that has only comments and empty lines.
var ErrNoHosts = errors.New("no hosts")

// An Entry is one mention of a host.
type Entry struct {
	User     string // or empty
	Name     string // a name or an address, without brackets
	Slots    int    // 0 for a host that gets no ranks
	MaxSlots int    // 0 for no limit
}

// Key is the same for spellings of a name that differ in letter case or a final dot.
func Key(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }

// ParseList reads hosts that are separated by commas or newlines.
func ParseList(list string) ([]Entry, error) {
	var p parser
	for line := range strings.SplitSeq(strings.TrimSpace(list), "\n") {
		if err := p.addList(line, draft{}); err != nil {
			return nil, fmt.Errorf("%w; want %s, separated by commas", err, listForm)
		}
	}
	return p.entries, nil
}

// ReadFile is Read for the file at path.
func ReadFile(path string) ([]Entry, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return Read(path, file)
}

// Read reads a file with one host on each line. Errors begin with its name.
func Read(name string, file io.Reader) ([]Entry, error) {
	content, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if err != nil {
		return nil, err
	}
	if len(content) > maxBytes {
		return nil, fmt.Errorf("%s: a hostfile has at most %d MiB", name, maxBytes>>20)
	}
	text := strings.NewReplacer("\ufeff", "", "\r\n", "\n", "\r", "\n").Replace(string(content))
	if strings.Contains(text, "\x00") {
		return nil, fmt.Errorf("%s: it has zero bytes, as UTF-16 does; save it as UTF-8", name)
	}
	var (
		p       parser
		number  int
		comment comments
	)
	for line := range strings.Lines(text) {
		number++
		if err := p.addLine(comment.strip(line)); err != nil {
			return nil, fmt.Errorf("%s:%d: %w; want %s", name, number, err, lineForm)
		}
	}
	if comment.open {
		return nil, fmt.Errorf("%s: a comment that starts with /* does not end", name)
	}
	if p.entries == nil {
		return nil, fmt.Errorf("%s: %w; want lines of %s", name, ErrNoHosts, lineForm)
	}
	return p.entries, nil
}

// A parser collects the entries of one list or file.
type parser struct {
	entries  []Entry
	expanded int // names that came from ranges
}

func (p *parser) addLine(line string) error {
	if len(line) > maxLine {
		return fmt.Errorf("a line has at most %d MiB", maxLine>>20)
	}
	line = closeUp(line, "=")
	if strings.Count(line, ":") == 1 { // with more it may be an IPv6 address
		line = closeUp(line, ":")
	}
	words := strings.Fields(line)
	if len(words) == 0 {
		return nil
	}
	var d draft
	for _, setting := range columnsAsSettings(words[1:]) {
		if err := d.set(setting); err != nil {
			return err
		}
	}
	return p.addList(words[0], d)
}

// columnsAsSettings rewrites a bare count of slots, and drops the queue and processors that Grid Engine puts after one.
func columnsAsSettings(words []string) []string {
	if len(words) == 0 || !isNumber(words[0]) {
		return words
	}
	rest := words[1:]
	if (len(rest) == 1 || len(rest) == 2) && strings.Contains(rest[0], "@") { // the queue is spelled as all.q@host
		rest = nil
	}
	return append([]string{"slots=" + words[0]}, rest...)
}

// addList adds hosts that are separated by commas, and share the settings of a draft.
func (p *parser) addList(list string, settings draft) error {
	for word := range splitList(strings.TrimSuffix(strings.TrimSpace(list), ",")) {
		d := settings
		if err := d.setHost(strings.TrimSpace(word)); err != nil {
			return err
		}
		if err := p.add(d); err != nil {
			return err
		}
	}
	return nil
}

func (p *parser) add(d draft) (err error) {
	if !d.counted {
		d.Slots = cmp.Or(d.MaxSlots, 1)
	}
	if d.MaxSlots != 0 && d.MaxSlots < d.Slots {
		return errors.New("max_slots is less than slots")
	}
	names := []string{d.Name}
	if strings.Contains(d.Name, "[") {
		names, err = expand(d.Name, MaxHosts-p.expanded)
		if err != nil {
			return err
		}
		p.expanded += len(names)
	}
	if len(p.entries)+len(names) > MaxEntries {
		return fmt.Errorf("there are more than %d entries", MaxEntries)
	}
	for _, name := range names {
		d.Name = name
		p.entries = append(p.entries, d.Entry)
	}
	return nil
}
