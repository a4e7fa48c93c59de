//go:build ofi && ucx

package process_test

import (
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/testing/fabrics"
	"github.com/volley/volley/internal/testing/testenv"
)

func init() {
	add := func(mtl string, rows []fabrics.Row) {
		for _, row := range rows {
			env := testenv.Params("mtl="+mtl+" "+row.Params, func(name, value string) string { return param.EnvName(name) + "=" + value })
			paths = append(paths, path{row.Name, mtl, env})
		}
	}
	add("ofi", fabrics.OFI())
	add("ucx", fabrics.UCX())
}
