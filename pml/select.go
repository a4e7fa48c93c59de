package pml

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/volley/volley/bml"
	"github.com/volley/volley/btl/builtin"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/oob/inet"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/secure"
	"github.com/volley/volley/mtl"
	"github.com/volley/volley/pml/cm"
	"github.com/volley/volley/pml/ob1"
)

var (
	layerParam = param.New("pml", "auto",
		"The message layer: ob1 matches in software, over the transports; cm has libfabric or UCX match; auto takes cm where one of those has an adapter, but verbs before UCX.",
		param.Choice("auto", "ob1", "cm"))
	matcherParam = param.New("mtl", "",
		"The matching transports that cm may use, ofi or ucx, which also asks for cm; or those to leave out, such as ^ucx. Each needs its build tag.",
		param.ParseFilter)
)

// components are the matching transports of this build. A file behind a build tag appends one in its init.
var components []mtl.Component

// candidates returns the matching transports to try, best first. If asked, ob1 will not do instead.
func candidates(params param.Values) (ranked []mtl.Component, asked bool, err error) {
	layer, filter := layerParam.Get(params), matcherParam.Get(params)
	if layer == "ob1" {
		return nil, false, nil
	}
	named := filter.Names != nil && !filter.Exclude
	for _, name := range filter.Names {
		if named && !slices.ContainsFunc(components, func(c mtl.Component) bool { return param.Filter{Names: []string{name}}.Lists(c.Name) }) {
			return nil, true, core.Invalidf("parameter mtl: this program has no %.40q; there are ofi and ucx, each with the build tag of its name", name)
		}
	}
	asked = named || layer == "cm"
	if !asked && secure.PolicyOf(params) == secure.On {
		return nil, false, nil
	}
	priorities := map[string]int{}
	for _, c := range components {
		if !filter.Allows(c.Name) {
			continue
		}
		priorities[c.Name] = c.Priority(params)
		if asked || priorities[c.Name] > mtl.PriorityOB1 {
			ranked = append(ranked, c)
		}
	}
	if asked && ranked == nil {
		return nil, true, core.Invalidf("parameter pml: cm needs a matching transport, from the build tag ofi or ucx, that the parameter mtl allows")
	}
	slices.SortStableFunc(ranked, func(a, b mtl.Component) int { return cmp.Compare(priorities[b.Name], priorities[a.Name]) })
	return ranked, asked, nil
}

// Check says whether this program can honour the parameters that choose a layer.
func Check(params param.Values) error {
	_, _, err := candidates(params)
	return err
}

// Open starts the message layer of highest priority that is available, and opens no other. It opens the BML, and
// takes over that and its engine. After an error all are stopped.
func Open(ctx context.Context, b *bml.BML, params param.Values) (Layer, error) {
	layer, err := open(ctx, b, params)
	switch {
	case err == nil:
		return layer, nil
	case layer != nil:
		_ = layer.Abort() // err is the cause
	default:
		b.Engine.Stop()
	}
	return nil, err
}

func open(ctx context.Context, b *bml.BML, params param.Values) (Layer, error) {
	ranked, asked, refusals := candidates(params)
	var passedOver []string
	warn := func(used string) {
		if passedOver != nil {
			b.Logger.Warn("volley: a matching transport cannot be used; the parameter mtl can leave it out", "using", used, "reason", strings.Join(passedOver, "; "))
		}
	}
	for _, c := range ranked {
		if !asked && yieldsToVerbs(c, params) {
			b.Logger.Debug("volley: verbs drives the adapter; mtl=" + c.Name + " asks for the library instead")
			continue
		}
		endpoint, err := cm.OpenEndpoint(c, mtl.Config{
			Self: b.Directory.Self(), Peers: b.Directory.Size(), Distributed: b.Directory.Distributed(),
			Params: params, Logger: b.Logger, Asked: asked,
		})
		if err == nil {
			warn(c.Name)
			layer, err := cm.Open(ctx, b, params, endpoint)
			return cmLayer{layer}, err
		}
		if errors.Is(err, inet.ErrNoPort) { // the ranks that did get one have chosen this layer
			return nil, fmt.Errorf("mtl %s: %w", c.Name, err)
		}
		passedOver = append(passedOver, fmt.Sprintf("%s: %v", c.Name, err))
		refusals = errors.Join(refusals, fmt.Errorf("mtl %s was asked for, but is unavailable: %w", c.Name, err))
	}
	if asked {
		return nil, refusals
	}
	warn("ob1")
	layer, err := ob1.Open(ctx, b, params)
	return ob1Layer{layer}, err
}

var verbsPorts = builtin.VerbsPorts

// yieldsToVerbs reports whether verbs can use a component's adapter. ob1 over verbs is then the default, since a library
// may not cache the registrations of Go's heap, and carries no windows.
func yieldsToVerbs(c mtl.Component, params param.Values) bool {
	if c.Ports == nil {
		return false
	}
	own := c.Ports(params)
	return slices.ContainsFunc(verbsPorts(params), func(port string) bool { return slices.Contains(own, port) })
}

type cmLayer struct{ *cm.Layer }

func (l cmLayer) NewComm(context uint64, group core.Group, rank int) Comm {
	return l.Layer.NewComm(context, group, rank)
}

type ob1Layer struct{ *ob1.Layer }

func (ob1Layer) ChildEnviron() []string { return nil }

func (l ob1Layer) NewComm(context uint64, group core.Group, rank int) Comm {
	return l.Layer.NewComm(context, group, rank)
}
