package volley

import (
	"fmt"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/observe/stuck"
	"github.com/volley/volley/internal/pmi"
)

// offerReports lets volley's launcher ask what this rank is waiting for.
func (p *Process) offerReports() {
	if own, ok := p.modex.(pmi.ClientHolder); ok {
		services := func() core.Services {
			open, _ := p.links.ReportServices()
			return open
		}
		stuck.Rank{Self: p.directory.Self(), Inspect: p.layer.Inspect, Services: services, Context: describeContext}.Offer(own.Launcher())
	}
}

func describeContext(context uint64) (comm string, users bool) {
	switch id := commID(context / contexts); id {
	case worldID:
		comm = stuck.World
	case selfID:
		comm = "Self"
	default:
		comm = fmt.Sprintf("communicator %08x", uint32(id))
	}
	return comm, isUserContext(context)
}
