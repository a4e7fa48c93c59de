// Package hostfile reads lists of hosts, as Open MPI and Hydra spell them.
package hostfile

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
)

// Limits on what is read.
const (
	MaxSlots = 1 << 16
	maxBytes = 4 << 20
)

const (
	listForm = "[user@]host[:slots]"
	lineForm = listForm + " [slots=N] [max_slots=N] [user=NAME]"
)

// An Entry is one mention of a host.
type Entry struct {
	User     string // or empty
	Name     string // a name or an address, without brackets
	Slots    int    // at least 1
	MaxSlots int    // 0 for no limit
}

// ParseList reads hosts that are separated by commas.
func ParseList(list string) (entries []Entry, err error) {
	for word := range strings.SplitSeq(list, ",") {
		entry, err := parseEntry(strings.TrimSpace(word), nil)
		if err != nil {
			return nil, fmt.Errorf("%w; want %s, separated by commas", err, listForm)
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

var spacedEquals = regexp.MustCompile(`\s*=\s*`)

// Read reads a file with one host on each line. Errors begin with its name.
func Read(name string, file io.Reader) (entries []Entry, err error) {
	content, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if err != nil {
		return nil, err
	}
	if len(content) > maxBytes {
		return nil, fmt.Errorf("%s: a hostfile has at most %d MiB", name, maxBytes>>20)
	}
	text := strings.NewReplacer("\ufeff", "", "\r\n", "\n", "\r", "\n").Replace(string(content))
	number := 0
	for line := range strings.Lines(text) {
		number++
		line, _, _ = strings.Cut(line, "#")
		words := strings.Fields(spacedEquals.ReplaceAllString(line, "="))
		if len(words) == 0 {
			continue
		}
		entry, err := parseEntry(words[0], words[1:])
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w; want %s", name, number, err, lineForm)
		}
		entries = append(entries, entry)
	}
	if entries == nil {
		return nil, fmt.Errorf("%s: no hosts; want lines of %s", name, lineForm)
	}
	return entries, nil
}

func parseEntry(host string, settings []string) (e Entry, err error) {
	for _, setting := range settings {
		if err := e.set(setting); err != nil {
			return Entry{}, err
		}
	}
	if err := e.setHost(host); err != nil {
		return Entry{}, err
	}
	if e.Slots == 0 {
		e.Slots = max(e.MaxSlots, 1)
	}
	if e.MaxSlots != 0 && e.MaxSlots < e.Slots {
		return Entry{}, errors.New("max_slots is less than slots")
	}
	return e, nil
}

func (e *Entry) set(setting string) error {
	key, value, _ := strings.Cut(setting, "=")
	switch strings.ReplaceAll(strings.ToLower(key), "-", "_") {
	case "slots", "cpu", "count":
		return setCount(&e.Slots, "slots", value)
	case "max_slots", "slots_max":
		return setCount(&e.MaxSlots, "max_slots", value)
	case "user", "username":
		return e.setUser(value)
	case "ifhn":
		return errors.New("ifhn is not read: use --param tcp_if")
	case "binding":
		return errors.New("binding is not read: use --bind-to")
	case "port":
		return errors.New("port is not read: use ssh's configuration, or --launch-agent")
	}
	return fmt.Errorf("unexpected %.80q", setting)
}
