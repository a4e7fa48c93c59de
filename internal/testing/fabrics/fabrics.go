// Package fabrics lists the ways in which tests can use libfabric and UCX here. The script
// test/fabrics/test runs them.
package fabrics

import (
	"os"
	"regexp"
	"slices"

	"github.com/volley/volley/internal/testing/rxe"
)

// A Row is one way to use a library, within this host.
type Row struct {
	Name, MTL string
	Params    string // the transport's own, as name=value between spaces
}

// Built has the rows of the MTLs in this build.
var Built []Row

// Of returns the rows of an MTL. Those over verbs need an RDMA port. A pattern in
// FABRICS_ROWS selects by the start of the name. Unlike -run, it also reaches tests that take all rows at once.
func Of(mtl string) []Row {
	rows := []Row{
		{"ofi-shm", "ofi", "ofi_provider=shm"}, {"ofi-tcp", "ofi", "ofi_provider=tcp;ofi_rxm ofi_domain=lo"},
		{"ucx-sm", "ucx", "ucx_tls=sm"}, {"ucx-tcp", "ucx", "ucx_tls=tcp ucx_devices=lo"},
	}
	if os.Getenv("PSM2_DEVICES") != "" { // the script has stood in for the adapter
		rows = append(rows, Row{"ofi-psm2", "ofi", "ofi_provider=psm2"})
	}
	if ports := rxe.Ports(); ports != nil {
		rows = append(rows, Row{"ofi-verbs", "ofi", "ofi_provider=verbs;ofi_rxm"}, Row{"ucx-verbs", "ucx", "ucx_tls=rc ucx_devices=" + ports[0]})
	}
	wanted := regexp.MustCompile("^(" + os.Getenv("FABRICS_ROWS") + ")")
	return slices.DeleteFunc(rows, func(r Row) bool { return r.MTL != mtl || !wanted.MatchString(r.Name) })
}
