// Package builtin lists the built-in transports, and applies the user's choice among them. The package is
// volley's own, and may change.
package builtin

import (
	"context"
	"errors"
	"log/slog"
	"regexp"
	"slices"
	"strings"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/self"
	"github.com/volley/volley/btl/shm"
	"github.com/volley/volley/btl/tcp"
	"github.com/volley/volley/btl/verbs"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/sys"
)

var choiceParam = param.New("btl", "",
	"The transports to use, such as shm,tcp, or those to leave out, such as ^shm. self is always on.",
	param.ParseFilter)

func builtIn(params param.Values) []btl.Transport {
	standIn := tcp.New(params) // which does nothing for verbs unless it is chosen and opens
	return []btl.Transport{shm.New(params), verbs.New(params, standIn), standIn}
}

// A Choice is the transports that a process will open.
type Choice struct {
	Loopback btl.Transport
	Others   []btl.Transport
	Required bool     // the user named them
	Private  []string // those that stay on the host, or obey the parameter encrypt

	SingleCopy bool // local peers will read and write this process's memory
}

var validName = regexp.MustCompile(`^[a-z0-9]{1,16}$`)

// Choose picks among the built-in transports and those that the program added.
func Choose(params param.Values, added []btl.Transport) (Choice, error) {
	filter := choiceParam.Get(params)
	choice := Choice{Loopback: self.New(), Required: filter.Names != nil && !filter.Exclude, Private: []string{"shm", "tcp"}}
	choice.SingleCopy = filter.Allows("shm") && shm.SingleCopy(params)
	names := []string{choice.Loopback.Info().Name}
	for _, t := range append(builtIn(params), added...) {
		name := t.Info().Name
		if !validName.MatchString(name) || slices.Contains(names, name) {
			return Choice{}, core.Invalidf("transport name %q is taken, or is not 1 to 16 lower-case letters and digits", name)
		}
		names = append(names, name)
		if filter.Allows(name) {
			choice.Others = append(choice.Others, t)
		}
	}
	// Leaving out what this build lacks is harmless, and lets one setting serve several builds.
	for _, name := range filter.Names {
		if choice.Required && !slices.Contains(names, strings.ToLower(name)) {
			return Choice{}, core.Invalidf("parameter btl: there is no transport %q, only %s", name, strings.Join(names, ", "))
		}
	}
	warnOfIdleRDMA(choice.Others, sys.RDMADevices)
	return choice, nil
}

// A Report says whether a transport can be used here.
type Report struct {
	Name        string
	Exclusivity int
	Note        string // one line of detail, or empty
	Err         error
}

// A describer is a transport that can describe its use of this machine while it is open.
type describer interface{ Note() string }

// Survey opens and closes each built-in transport.
func Survey(params param.Values) []Report {
	var reports []Report
	for i, t := range append([]btl.Transport{self.New()}, builtIn(params)...) {
		r := Report{Name: t.Info().Name, Exclusivity: t.Info().Exclusivity}
		if i > 0 && !choiceParam.Get(params).Allows(r.Name) {
			r.Err = errors.New("left out by the parameter btl")
		} else {
			r.Note, r.Err = try(t)
		}
		reports = append(reports, r)
	}
	return reports
}

func try(t btl.Transport) (note string, err error) {
	if _, err := t.Open(joblessHost()); err != nil {
		return "", err
	}
	if d, ok := t.(describer); ok {
		note = d.Note()
	}
	return note, t.Close()
}

// joblessHost belongs to no job, and so accepts no connection.
func joblessHost() btl.Host {
	errNoJob := errors.New("no job")
	return btl.Host{
		Peers: 1, Logger: slog.New(slog.DiscardHandler),
		Secret:  func(context.Context, uint64) ([]byte, error) { return nil, errNoJob },
		Do:      func(f func()) { f() },
		Wake:    func() {},
		Offload: func(btl.Job) {},
		Attach:  func(btl.Name, btl.Link) (btl.Sink, error) { return nil, errNoJob },
	}
}
