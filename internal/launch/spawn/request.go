package spawn

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/launch/hostfile"
	"github.com/volley/volley/internal/launch/placement"
)

// check refuses a bad request, or one for more than most ranks.
func (r Request) check(most int) error {
	size := 0
	if len(r.Commands) == 0 {
		return core.Invalidf("no command to spawn")
	}
	for _, c := range r.Commands {
		if c.N < 1 || c.N > most-size {
			return core.Invalidf("%.200q has N = %d; each command needs at least 1 rank, and the job takes at most %d", c.Path, c.N, most)
		}
		size += c.N
		if c.Path == "" {
			return core.Invalidf("a command has no Path")
		}
		if strings.Contains(strings.Join(slices.Concat([]string{c.Path, c.Dir}, c.Args, c.Env), ""), "\x00") {
			return core.Invalidf("the command for %.200q has a zero byte in it", c.Path)
		}
		if i := slices.IndexFunc(c.Env, func(v string) bool { return strings.Index(v, "=") < 1 }); i >= 0 {
			return core.Invalidf("Env[%d] of %.200q is not of the form KEY=value", i, c.Path) // it may be a secret
		}
		if _, err := c.Entries(); err != nil {
			return err
		}
	}
	return nil
}

// Entries returns the command's hosts, which are spelled as for "volley run --host".
func (c Command) Entries() (entries []hostfile.Entry, err error) {
	for _, list := range c.Hosts {
		more, err := hostfile.ParseList(list)
		if err != nil {
			return nil, core.Invalidf("Hosts of %.200q: %v", c.Path, err)
		}
		entries = append(entries, more...)
	}
	return entries, nil
}

// words encodes a request and the caller's directory for a note. Each list is preceded by its length.
func (r Request) words(dir string) (words []string) {
	list := func(items ...string) { words = append(append(words, strconv.Itoa(len(items))), items...) }
	list(dir, strconv.FormatBool(r.FT))
	list(r.Env...)
	for _, c := range r.Commands {
		list(c.Path, c.Dir, strconv.Itoa(c.N))
		list(c.Args...)
		list(c.Env...)
		list(c.Hosts...)
	}
	return words
}

var errMalformed = errors.New("the request to spawn is malformed")

// ParseRequest reads and checks the words of a VerbSpawn. dir is the caller's directory, or empty.
func ParseRequest(words []string) (r Request, dir string, err error) {
	var lists [][]string
	for len(words) > 0 {
		n, err := strconv.Atoi(words[0])
		if err != nil || n < 0 || n >= len(words) {
			return Request{}, "", errMalformed
		}
		lists, words = append(lists, words[1:1+n:1+n]), words[1+n:]
	}
	if len(lists)%4 != 2 || len(lists[0]) != 2 {
		return Request{}, "", errMalformed
	}
	r = Request{FT: lists[0][1] == "true", Env: lists[1]}
	for c := range slices.Chunk(lists[2:], 4) {
		if len(c[0]) != 3 {
			return Request{}, "", errMalformed
		}
		n, _ := strconv.Atoi(c[0][2]) // after an error n is out of range, which check refuses
		r.Commands = append(r.Commands, Command{Path: c[0][0], Dir: c[0][1], N: n, Args: c[1], Env: c[2], Hosts: c[3]})
	}
	return r, lists[0][0], r.check(placement.MaxJobRanks)
}
