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
	Name   string
	Params string // the transport's own, as name=value between spaces
}

// Wanted reports whether the pattern in FABRICS_ROWS, if there is one, fits the start of a row's name.
// Unlike -run, it also reaches tests that take all rows at once.
func Wanted(name string) bool {
	return regexp.MustCompile("^(" + os.Getenv("FABRICS_ROWS") + ")").MatchString(name)
}

// UCX returns its wanted rows. Only a host with an RDMA port has ucx-verbs.
func UCX() []Row {
	rows := []Row{{"ucx-sm", "ucx_tls=sm"}, {"ucx-tcp", "ucx_tls=tcp ucx_devices=lo"}}
	if ports := rxe.Ports(); ports != nil {
		rows = append(rows, Row{"ucx-verbs", "ucx_tls=rc ucx_devices=" + ports[0]})
	}
	return slices.DeleteFunc(rows, func(r Row) bool { return !Wanted(r.Name) })
}
